package remote

import "testing"

func TestParseHost(t *testing.T) {
	for given, want := range map[string]string{
		" box ": "box", "ssh me@box": "me@box", "me@box:2222": "ssh://me@box:2222", "ssh://me@box:22": "ssh://me@box:22",
		"me@::1": "me@::1", "[::1]:22": "ssh://[::1]:22", "-p22": "", "box -p 22": "", "": "", "box\x1b": "",
	} {
		if got, err := ParseHost(given); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: %q, %v", given, got, err)
		}
	}
}
