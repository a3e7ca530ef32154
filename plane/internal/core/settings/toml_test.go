package settings

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const sample = `default_model = "gpt-4.1"
default_limit_usd = 5
[models."gpt-4.1"]
context_tokens = 200000
[sandbox]
packages = ["gcc", "make"]
[llm]
parallel_calls = true
`

func applied(t testing.TB, file string) *squadv1.Settings {
	t.Helper()
	s := &squadv1.Settings{}
	if err := Apply(s, []byte(file)); err != nil {
		t.Fatalf("%v in:\n%s", err, file)
	}
	return s
}

func TestAFileReadsTheSameHoweverItWasSavedOrTyped(t *testing.T) {
	want := applied(t, sample)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	exported, _ := Export(want, "")
	for _, file := range []string{
		exported, wide, "\ufeff" + sample, strings.ReplaceAll(sample, "\n", "  \r\n\t"), strings.TrimSpace(sample),
		strings.NewReplacer("[sandbox]", "[Sandbox]", "parallel_calls", "Parallel_Calls").Replace(sample),
	} {
		if got := applied(t, file); !proto.Equal(got, want) {
			t.Errorf("got %v from:\n%s", got, file)
		}
	}
	typed := &squadv1.Settings{}
	for key, value := range map[string]string{
		"default_model": " gpt-4.1 ", "default_limit_usd": "5", `models."gpt-4.1".context_tokens`: "200_000",
		"Sandbox.packages": "gcc, make", "llm.parallel_calls": "True", "sandbox.memory": "1g",
	} {
		if err := Set(typed, key, value); err != nil {
			t.Error(err)
		}
	}
	if err := Unset(typed, "sandbox.memory"); err != nil || !proto.Equal(typed, want) {
		t.Errorf("got %v, %v", typed, err)
	}
}

func TestAPastedCharacterThatIsNotTOMLIsNamed(t *testing.T) {
	for file, want := range map[string]string{
		"# é\ndefault_model =\u00a0'a'": "line 2, column 16 is not valid TOML: it has U+00A0",
		"default_model = “a”":           "U+201C '“'",
		"default_model = ":              "line 1",
	} {
		if err := Apply(&squadv1.Settings{}, []byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}

func FuzzWhatIsAppliedSurvivesAnExport(f *testing.F) {
	for _, seed := range []string{sample, "default_limit_usd = inf", "[agents.a.tools]\nbash = 'off'", "sandbox = 1", "[[models]]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		s := &squadv1.Settings{}
		if Apply(s, []byte(file)) != nil {
			return
		}
		first, err := Export(s, "")
		if again, _ := Export(applied(t, first), ""); err != nil || again != first {
			t.Errorf("%q became %q, %v", first, again, err)
		}
	})
}
