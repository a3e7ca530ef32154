package e2e

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/planetest"
)

// portsInside answers HTTP, and after an upgrade echoes until the other side has finished sending.
const portsInside = `
import http.server, sys
class H(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
            while data := self.rfile.read1(65536):
                self.wfile.write(data)
            self.wfile.write(b"bye")
        else:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello " + self.headers["Host"].encode())
        self.close_connection = True
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), H).serve_forever()
`

// portsTaken returns a port of this machine that the test listens on.
func portsTaken(t *testing.T) (string, net.Listener) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	planetest.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port), l
}

func portsGet(t *testing.T, port string) string {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:"+port, nil)
	planetest.Must(t, err)
	req.Host = "scout.localhost"
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	planetest.Must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	planetest.Must(t, err)
	return resp.Status + " " + string(body)
}

func portsUpgrade(t *testing.T, port string) (*net.TCPConn, io.Reader) {
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	planetest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	planetest.Must(t, conn.SetDeadline(time.Now().Add(planetest.Patience)))
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: scout.localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	in := bufio.NewReader(conn)
	resp, err := http.ReadResponse(in, nil)
	planetest.Must(t, err)
	defer resp.Body.Close()
	planetest.Contains(t, resp.Status, "101")
	return conn.(*net.TCPConn), in
}

// portsFree fails unless the test can take the port for itself.
func portsFree(t *testing.T, port string) {
	l, err := net.Listen("tcp", "127.0.0.1:"+port)
	planetest.Must(t, err)
	planetest.Must(t, l.Close())
}

func TestServeCarriesAPortOut(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey)
	p.Squad("new", "scout")
	port, _ := portsTaken(t)
	planetest.Contains(t, p.Squad("do", "/serve", port), "once a console is attached", "Nothing listens")

	client := p.Begin(nil, "serve")
	client.Await("moved, because " + port + " is taken")
	local := regexp.MustCompile(`http://scout\.localhost:(\d+)`).FindStringSubmatch(p.Squad("do", "/serve", port))[1]
	planetest.Contains(t, portsGet(t, local), "502", "nothing listens on port "+port)

	p.Squad("sh", "--", "bash", "-c", `setsid python3 -c "$0" "$1" >/dev/null 2>&1 & until (: </dev/tcp/127.0.0.1/$1) 2>/dev/null; do sleep 0.05; done`, portsInside, port)
	planetest.Contains(t, p.Squad("do", "/serve"), "Something listens")
	planetest.Contains(t, portsGet(t, local), "200 OK hello scout.localhost")

	conn, in := portsUpgrade(t, local)
	sent := make([]byte, 4<<20)
	_, _ = rand.Read(sent)
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.CloseWrite()
	}()
	if got, err := io.ReadAll(in); err != nil || !bytes.Equal(got, append(sent, "bye"...)) {
		t.Errorf("%d bytes went in and %d came back: %v", len(sent), len(got), err)
	}

	p.Restart(syscall.SIGTERM)
	planetest.Eventually(t, "the port to work again", func() bool { return strings.HasPrefix(portsGet(t, local), "200") })

	_, in = portsUpgrade(t, local)
	p.Squad("do", "/serve", "stop", port)
	if _, err := in.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Errorf("a connection outlived its port: %v", err)
	}
	client.Await("port " + port + " is closed")
	portsFree(t, local)
}

func TestServeAsksAndArguments(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	p.Squad("new", "scout")
	ask := func(line string) string { return `call console_command {"command":"` + line + `"}` }

	port, taken := portsTaken(t)
	planetest.Must(t, taken.Close())
	client := p.Begin(nil, "serve", port)
	client.Await("http://scout.localhost:" + port + "\n")
	planetest.Contains(t, p.Squad("wake", ask("/serve stop "+port)), "Refused")
	planetest.Must(t, client.Cmd.Process.Signal(os.Interrupt))
	if out := client.Wait(); out.Status != 0 || !strings.Contains(out.Stderr, "nothing listens") {
		t.Errorf("%+v", out)
	}
	portsFree(t, port)
	planetest.Contains(t, p.Squad("do", "/serve"), "serves no port")

	// No client is attached from here on, so nothing is opened on this machine.
	planetest.Contains(t, p.Squad("wake", ask("/serve 3000")), "Done")
	planetest.Contains(t, p.Squad("do", "/serve"), "port 3000", "The agent asked for it")
	planetest.Contains(t, p.Squad("wake", ask("/serve 80")), "Refused")
	modelURL, err := url.Parse(p.Model.URL)
	planetest.Must(t, err)
	for _, risky := range []string{"5432", modelURL.Port()} {
		turn := p.Begin(nil, "wake", ask("/serve "+risky))
		p.Squad("deny", p.AwaitCard("scout").GetId())
		planetest.Contains(t, turn.Wait().Stdout, "Denied")
	}

	planetest.Contains(t, p.Refused("serve", "70000"), "from 1 to 65535")
	planetest.Contains(t, p.Refused("serve", "scuot"), "scout")
	planetest.Contains(t, p.Refused("do", "/serve", "stop", "4000"), "does not serve port 4000")
	planetest.Contains(t, p.Refused("do", "/serve", "web"), "not a port")
}
