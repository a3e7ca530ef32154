package redact

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

func TestASecretIsFoundInEachSpelling(t *testing.T) {
	s := New(`ä/b +"<`)
	for name, form := range map[string]string{
		"plain": `ä/b +"<`, "query": "%C3%A4%2Fb+%2B%22%3C", "path": "%C3%A4%2Fb%20+%22%3C",
		"JSON": `ä/b +\"<`, "JSON safe for HTML": `ä/b +\"\u003c`, "JSON in ASCII": `\u00e4/b +\"<`,
		"escaped slashes": `ä\/b +"<`, "base64": "w6QvYiArIjw",
	} {
		if got := s.Text("(" + form + ")"); got != "("+Mark+")" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestASecretThatHoldsAnotherIsHiddenWhole(t *testing.T) {
	if got := New("hunter", "hunter2000").Text("hunter2000 hunter"); got != Mark+" "+Mark {
		t.Error(got)
	}
}

func TestAnEmptySecretHidesNothing(t *testing.T) {
	s := New("")
	if err := iotest.TestReader(s.Reader(strings.NewReader("said")), []byte("said")); err != nil || s.Text("said") != "said" {
		t.Errorf("got %q and %v", s.Text("said"), err)
	}
}

func TestAnErrorKeepsItsCauseOnlyIfItHoldsNoSecret(t *testing.T) {
	s := New("hunter2")
	if err := s.Error(fmt.Errorf("reading: %w", io.EOF)); !errors.Is(err, io.EOF) {
		t.Errorf("a clean error became %v", err)
	}
	if err := s.Error(fmt.Errorf("refused: %w", errors.New("hunter2"))); err.Error() != "refused: "+Mark || errors.Unwrap(err) != nil {
		t.Errorf("got %v, which wraps %v", err, errors.Unwrap(err))
	}
}

func TestEveryValueOfAHeaderIsStarred(t *testing.T) {
	h := http.Header{"Set-Cookie": {"a=1", "b=hunter2"}}
	New("hunter2").Header(h)
	if got := strings.Join(h["Set-Cookie"], " "); got != "a=1 b=*******" {
		t.Error(got)
	}
}

func TestASecretIsStarredHoweverTheStreamIsSplit(t *testing.T) {
	const in, want = `sk-sk-a/b+c sk-a%2Fb%2Bc "sk-a\/b+c" sk-a`, `sk-******** ************ "*********" sk-a`
	for _, split := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		if err := iotest.TestReader(New("sk-a/b+c").Reader(split(strings.NewReader(in))), []byte(want)); err != nil {
			t.Error(err)
		}
	}
}

func TestAStreamThatFailsWithinASecretGivesNoneOfIt(t *testing.T) {
	r := New("hunter2").Reader(io.MultiReader(strings.NewReader("it is hunte"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if got, err := io.ReadAll(r); string(got) != "it is " || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnAddressLosesItsUserAndPassword(t *testing.T) {
	for word, want := range map[string]string{
		"https://me:pw@git.example/a":      "https://••••@git.example/a",
		"https://token@git.example":        "https://••••@git.example",
		"https://git.example/@me":          "https://git.example/@me",
		"me@example.com":                   "me@example.com",
		"https://me:p#w%@git.example":      "https://••••@git.example",
		"<https://me:pw@git.example>":      "<https://••••@git.example>",
		"url=https://me:p@w@git.example/a": "url=https://••••@git.example/a",
	} {
		if got := URL(word); got != want {
			t.Errorf("%s became %s", word, got)
		}
	}
}
