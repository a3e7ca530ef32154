package grant

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Bearer is the usual way to attach a key.
const Bearer = "Authorization: Bearer {key}"

// Key is a secret's value, ready to be attached to requests and masked in answers.
type Key struct {
	name, value string
	// forms are the ways in which an answer is likely to spell it, the longest first.
	forms [][]byte
}

// NewKey fills a header such as Bearer with a secret's value. No error holds either.
func NewKey(header, value string) (*Key, error) {
	name, template, _ := strings.Cut(header, ":")
	name, template = strings.TrimSpace(name), strings.TrimSpace(template)
	if !httpguts.ValidHeaderFieldName(name) || !strings.Contains(template, "{key}") {
		return nil, fmt.Errorf("write a header with {key} where the secret goes, like %q", Bearer)
	}
	k := &Key{name: name, value: strings.ReplaceAll(template, "{key}", value)}
	if value == "" || !httpguts.ValidHeaderFieldValue(k.value) {
		return nil, errors.New("a header cannot be empty, or hold a line break or control character")
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	forms := []string{
		value, url.QueryEscape(value), url.PathEscape(value), string(quoted[1 : len(quoted)-1]),
		strings.ReplaceAll(value, "/", `\/`), base64.RawStdEncoding.EncodeToString([]byte(value)),
	}
	if scheme, pair, _ := strings.Cut(k.value, " "); strings.EqualFold(scheme, "Basic") && strings.Contains(pair, ":") {
		encoded := base64.StdEncoding.EncodeToString([]byte(pair))
		bare := strings.TrimRight(encoded, "=")
		k.value, forms = "Basic "+encoded, append(forms, bare, url.QueryEscape(bare), strings.ReplaceAll(bare, "/", `\/`))
	}
	slices.Sort(forms)
	for _, form := range slices.Compact(forms) {
		k.forms = append(k.forms, []byte(form))
	}
	slices.SortStableFunc(k.forms, func(a, b []byte) int { return len(b) - len(a) })
	return k, nil
}

// Mask returns s with stars where the key was.
func (k *Key) Mask(s string) string {
	b := []byte(s)
	k.blot(b)
	return string(b)
}

// blot keeps the length, and with it Content-Length and any framing.
func (k *Key) blot(b []byte) {
	for _, form := range k.forms {
		for rest := b; ; {
			i := bytes.Index(rest, form)
			if i < 0 {
				break
			}
			for j := range form {
				rest[i+j] = '*'
			}
			rest = rest[i+len(form):]
		}
	}
}

func (k *Key) maskHeader(h http.Header) {
	for _, values := range h {
		for i, value := range values {
			values[i] = k.Mask(value)
		}
	}
}

// Send makes a request with the key in place of any such header that it had, and masks the key in
// the answer's headers, body and error.
func (k *Key) Send(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	req = req.Clone(withoutTrace{req.Context()})
	req.Header.Set(k.name, k.value)
	// What is compressed cannot be masked.
	req.Header.Set("Accept-Encoding", "identity")
	req.Header.Del("Sec-WebSocket-Extensions")
	resp, err := next.RoundTrip(req)
	if err != nil {
		if masked := k.Mask(err.Error()); masked != err.Error() {
			err = errors.New(masked)
		}
		return nil, err
	}
	resp.Request = req.WithContext(req.Context())
	resp.Request.Header = http.Header{}
	resp.Status = k.Mask(resp.Status)
	k.maskHeader(resp.Header)
	body := resp.Body
	if socket, ok := body.(io.ReadWriteCloser); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = struct {
			io.Reader
			io.WriteCloser
		}{&frames{key: k, from: bufio.NewReader(socket)}, socket}
		return resp, nil
	}
	plain, err := uncompressed(resp)
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{&masker{key: k, from: plain, atEnd: func() { k.maskHeader(resp.Trailer) }}, body}
	return resp, nil
}

// uncompressed undoes the compression of a server that was asked for none.
func uncompressed(resp *http.Response) (io.Reader, error) {
	encoding := strings.ToLower(strings.Join(resp.Header.Values("Content-Encoding"), ","))
	if encoding == "" || encoding == "identity" || resp.ContentLength == 0 || resp.Request.Method == http.MethodHead || resp.StatusCode == http.StatusNotModified {
		return resp.Body, nil
	}
	if encoding != "gzip" {
		return nil, fmt.Errorf("the answer is compressed as %.20q, which was not asked for and cannot be checked for the key", encoding)
	}
	resp.Header.Del("Content-Encoding")
	resp.Header.Del("Content-Length")
	resp.ContentLength = -1
	return gzip.NewReader(resp.Body)
}

// withoutTrace hides the caller's trace, which would be shown the key going out, and the headers of
// an interim answer unmasked.
type withoutTrace struct{ context.Context }

func (c withoutTrace) Value(key any) any {
	value := c.Context.Value(key)
	if _, trace := value.(*httptrace.ClientTrace); trace {
		return nil
	}
	return value
}
