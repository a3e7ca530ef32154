package grant

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const maxHost = 253

// Target is where a request goes, in the one form that is both matched and sent.
type Target struct {
	// Host is in lower case and ASCII, with no final dot or brackets. Port is never empty.
	Scheme, Host, Port string
	// Path is still escaped, and has no dot segments.
	Path string
}

// TargetOf normalises an http or https URL.
func TargetOf(u *url.URL) (Target, error) {
	t := Target{Scheme: u.Scheme}
	if t.usualPort() == "" || u.Opaque != "" {
		return t, errors.New("only http and https addresses can be reached")
	}
	var err error
	if t.Host, err = cleanHost(u.Hostname()); err != nil {
		return t, err
	}
	t.Port, err = cleanPort(cmp.Or(u.Port(), t.usualPort()))
	t.Path = cleanPath(u.EscapedPath())
	return t, err
}

func (t Target) usualPort() string {
	switch t.Scheme {
	case "http":
		return "80"
	case "https":
		return "443"
	}
	return ""
}

// Address is host:port.
func (t Target) Address() string { return net.JoinHostPort(t.Host, t.Port) }

// Authority is Address, less the scheme's usual port.
func (t Target) Authority() string { return strings.TrimSuffix(t.Address(), ":"+t.usualPort()) }

// URL returns the target with a query.
func (t Target) URL(query string) *url.URL {
	path, _ := url.PathUnescape(t.Path) // it came from EscapedPath
	return &url.URL{Scheme: t.Scheme, Host: t.Authority(), Path: path, RawPath: t.Path, RawQuery: query}
}

// Under reports whether the path lies under a prefix of whole segments, however a server reads it.
func (t Target) Under(prefix string) bool {
	rest, ok := strings.CutPrefix(t.Path, prefix)
	return ok && (rest == "" || rest[0] == '/' || strings.HasSuffix(prefix, "/")) && (prefix == "/" || !t.Ambiguous())
}

// Ambiguous reports whether some server could still find a ".." in the path: by decoding a slash,
// decoding twice, taking a backslash for a slash, or dropping a ";parameter".
func (t Target) Ambiguous() bool {
	path := t.Path
	for range 3 {
		if decoded, err := url.PathUnescape(path); err == nil {
			path = decoded
		}
	}
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune("/\\;?#\x00\t ", r) }) {
		if segment == ".." {
			return true
		}
	}
	return false
}

func cleanHost(host string) (string, error) {
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	bad := fmt.Errorf("%.80q is not a host name", host)
	if len(host) > 4*maxHost || !utf8.ValidString(host) {
		return "", bad
	}
	// Real names have underscores and double hyphens, which the strict profile refuses.
	name, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.VerifyDNSLength(true)).ToASCII(strings.TrimSuffix(host, "."))
	if err != nil || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" || strings.HasSuffix(name, ".") {
		return "", bad
	}
	// 127.1 and 0x7f000001 are addresses to some resolvers and names to others.
	last := name[strings.LastIndexByte(name, '.')+1:]
	if strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") {
		return "", bad
	}
	return name, nil
}

func cleanPort(port string) (string, error) {
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return "", fmt.Errorf("%.20q is not a port; use 1 to 65535", port)
	}
	return strconv.FormatUint(n, 10), nil
}

// cleanPath decodes the escapes that mean nothing (RFC 3986, 6.2.2) and resolves dot segments.
func cleanPath(escaped string) string {
	var plain strings.Builder
	for i := 0; i < len(escaped); i++ {
		if escaped[i] == '%' && i+2 < len(escaped) {
			if c, err := url.PathUnescape(escaped[i : i+3]); err == nil && url.QueryEscape(c) == c {
				plain.WriteString(c)
				i += 2
				continue
			}
		}
		plain.WriteByte(escaped[i])
	}
	raw := "/" + strings.TrimPrefix(plain.String(), "/")
	path, _ := url.PathUnescape(raw) // still as valid as it came
	return (&url.URL{}).ResolveReference(&url.URL{Path: path, RawPath: raw}).EscapedPath()
}
