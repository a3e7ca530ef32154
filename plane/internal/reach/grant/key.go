package grant

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/squadplane/squad/plane/internal/base/redact"
)

// Bearer is the usual way to attach a key.
const Bearer = "Authorization: Bearer {key}"

// Key is a secret's value, ready to be attached to requests and masked in answers.
type Key struct {
	name, value string
	secrets     redact.Secrets
}

// NewKey fills a header such as Bearer with a secret's value. No error contains either.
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
	values := []string{value}
	if scheme, pair, _ := strings.Cut(k.value, " "); strings.EqualFold(scheme, "Basic") && strings.Contains(pair, ":") {
		encoded := base64.StdEncoding.EncodeToString([]byte(pair))
		k.value, values = "Basic "+encoded, append(values, strings.TrimRight(encoded, "="))
	}
	k.secrets = redact.New(values...)
	return k, nil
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
		return nil, k.secrets.Error(err)
	}
	resp.Request = req.WithContext(req.Context())
	resp.Request.Header = http.Header{}
	resp.Status = k.secrets.Text(resp.Status)
	k.secrets.Header(resp.Header)
	body := resp.Body
	if socket, ok := body.(io.ReadWriteCloser); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = struct {
			io.Reader
			io.WriteCloser
		}{newFrames(k.secrets, socket), socket}
		return resp, nil
	}
	plain, err := uncompressed(resp)
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	masked := k.secrets.Reader(plain)
	masked.AtEOF = func() { k.secrets.Header(resp.Trailer) }
	resp.Body = struct {
		io.Reader
		io.Closer
	}{masked, body}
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
