package main

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

var egressRows = []row{{12, egress}}

const bulkBytes = 256 << 20

func serveBulk(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/bulk" {
		fmt.Fprint(w, "ok")
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(bulkBytes))
	block := make([]byte, 256<<10)
	for range bulkBytes / len(block) {
		if _, err := w.Write(block); err != nil {
			return
		}
	}
}

func egress(b *bench) []figure {
	secure, plain := httptest.NewTLSServer(http.HandlerFunc(serveBulk)), httptest.NewServer(http.HandlerFunc(serveBulk))
	defer secure.Close()
	defer plain.Close()
	ca := filepath.Join(filepath.Dir(b.State), "ca.pem")
	check(os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	b.squad("config", "set", "web.ca_bundle", ca)
	b.squad("do", "/reach", secure.URL)
	b.squad("do", "/reach", plain.URL)

	// curl times each transfer itself. The body goes to standard output, which is thrown away.
	timed := func(inside bool, url string) (s samples) {
		script := `curl -sSf -w '%{stderr}%{time_total} ' "$@" 2>&1 >/dev/null`
		cmd := b.Command(ctx, "squad", "sh", scout, "--", "bash", "-c", script, "curl", "--noproxy", "", url)
		if !inside {
			cmd = exec.Command("bash", "-c", script, "curl", "--noproxy", "*", "--cacert", ca, url)
		}
		for seconds := range strings.FieldsSeq(run(cmd)) {
			s = append(s, must(time.ParseDuration(seconds+"s")))
		}
		return s
	}
	var f floor
	var overTLS, overHTTP, proxied, direct samples
	for range 5 {
		overTLS, overHTTP = append(overTLS, timed(true, secure.URL+"/bulk")...), append(overHTTP, timed(true, plain.URL+"/bulk")...)
		b.sample(&f, 20)
		// The first of each run opens the connection.
		proxied, direct = append(proxied, timed(true, secure.URL+"/[0-200]")[1:]...), append(direct, timed(false, secure.URL+"/[0-200]")[1:]...)
	}
	speed := func(s samples) float64 { return bulkBytes / 1e6 / s.median().Seconds() }
	share := speed(overTLS) / speed(overHTTP)
	return []figure{
		{"a download with TLS terminated", fmt.Sprintf("%.0f MB/s = %.2f ×", speed(overTLS), share), fmt.Sprintf("≥ 0.5 × plain HTTP (%.0f MB/s)", speed(overHTTP)), share >= 0.5},
		f.within("added to a request on an open connection", samples{proxied.median() - direct.median()}, 1, 0),
	}
}
