package job_test

import (
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/automation/job"
)

func FuzzReadKeepsTheEndOfTheLineAsThePrompt(f *testing.F) {
	for _, seed := range []string{"", "fresh=yes go", `subject~"a b" tools=x,y  do it`, "a=", `from~'x`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		var a job.Args
		if err := a.Read(line, nil, map[string]string{}); err == nil && !strings.HasSuffix(line, a.Prompt) {
			t.Errorf("%q gave the prompt %q", line, a.Prompt)
		}
	})
}
