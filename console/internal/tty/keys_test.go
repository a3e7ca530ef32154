package tty

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func decode(in string) (keys []Key, d decoder) {
	d.feed([]byte(in), func(k Key) { keys = append(keys, k) })
	return keys, d
}

func TestDecoder(t *testing.T) {
	got, _ := decode("é\x1b\x1b[1;5D\x1bOA" + pasteStart + "a\r\x1b[A" + pasteEnd + "\x1b\r")
	want := []Key{{Text: "é"}, {Text: "\x1b"}, {Text: "\x1b[1;5D"}, {Text: "\x1bOA"}, {Text: "a\r\x1b[A", Pasted: true}, {Text: "\x1b\r"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	got, _ = decode(pasteStart + strings.Repeat("x", MaxInput+1) + pasteEnd + "y")
	if len(got) != 2 || !errors.Is(got[0].Err, ErrTooLarge) || got[1].Text != "y" {
		t.Errorf("got %d keys", len(got))
	}
}

func FuzzDecoderLosesNothing(f *testing.F) {
	f.Add("a\x1b[A\xff\x1b" + pasteStart + "b" + pasteEnd + "\x1b[")
	f.Fuzz(func(t *testing.T, in string) {
		keys, d := decode(in)
		var out string
		for _, k := range keys {
			if k.Pasted {
				k.Text = pasteStart + k.Text + pasteEnd
			}
			out += k.Text
		}
		if d.pasting {
			out += pasteStart
		}
		if out += string(d.buffered); out != in {
			t.Errorf("%q came out as %q", in, out)
		}
	})
}
