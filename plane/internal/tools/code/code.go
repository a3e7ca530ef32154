// Package code has the tools that run Python and SQL in a throw-away container. They never run
// anywhere else, so an agent whose image can't run them does not get them.
package code

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/docker/go-units"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/tasks"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/sandbox"
)

const (
	defaultSeconds = 60
	maxSeconds     = 600
	maxMemory      = 1 << 30
	maxInputs      = 32 << 20
)

var (
	//go:embed prelude.py
	prelude string
	//go:embed python.py
	pythonRunner string
	//go:embed sql.py
	sqlRunner string
)

// Deps are the parts of the plane that the code tools use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Boxes    *sandboxes.Boxes
}

type kit struct {
	Deps
	python, sql *tool.Tool
	tasks       *tasks.Group

	mu sync.Mutex
	// probes has one for each custom image, by the hash of its name and packages.
	probes map[string]*probe
}

// commonArgs are the arguments that both tools take.
type commonArgs struct {
	Inputs         []string `json:"inputs,omitempty" jsonschema:"Spilled results in ~/.scratch to copy in, each to the same path"`
	TimeoutSeconds uint     `json:"timeout_seconds,omitempty" jsonschema:"Default 60, at most 600"`
}

// source is a program, given as a string or a list of lines.
type source string

func (s *source) UnmarshalJSON(raw []byte) error {
	var lines []string
	if json.Unmarshal(raw, &lines) != nil {
		return json.Unmarshal(raw, (*string)(s))
	}
	for i, line := range lines {
		lines[i] = strings.TrimSuffix(line, "\n")
	}
	*s = source(strings.Join(lines, "\n"))
	return nil
}

type pythonArgs struct {
	Code source `json:"code"`
	commonArgs
}

type sqlArgs struct {
	SQL      string            `json:"sql" jsonschema:"One statement, or several with semicolons"`
	Database string            `json:"database,omitempty" jsonschema:"A file in the workspace. Default: an empty one in memory"`
	Attach   map[string]string `json:"attach,omitempty" jsonschema:"More database files, by schema name"`
	Write    bool              `json:"write,omitempty" jsonschema:"Allow changes, which the operator must approve"`
	commonArgs
}

// New makes the tools.
func New(deps Deps) feature.Feature {
	k := &kit{Deps: deps, tasks: tasks.New(), probes: map[string]*probe{}}
	k.python = tool.New(tool.Spec[pythonArgs]{
		Name: "run_python_sandboxed",
		Description: "Run Python in a throw-away container and get what it prints. It starts in the workspace, " +
			"and has no other files of yours, no network, no subprocesses and no threads.",
		Level: policy.Confirm, Effects: policy.Effects{Writes: true},
		Refine: func(s *jsonschema.Schema) {
			s.Properties["code"] = &jsonschema.Schema{
				Description: "The program, as a string or a list of lines",
				AnyOf:       []*jsonschema.Schema{{Type: "string"}, {Type: "array", Items: &jsonschema.Schema{Type: "string"}}},
			}
		},
		Summary: func(a pythonArgs) string { return string(a.Code) },
		Run: func(ctx context.Context, call tool.Call, a pythonArgs) (tool.Result, error) {
			return k.run(ctx, call.Agent, pythonRunner, sandbox.WriteWorkspace, a.commonArgs, request{Code: string(a.Code)})
		},
	})
	k.sql = tool.New(tool.Spec[sqlArgs]{
		Name: "run_sql_sandboxed",
		Description: "Query a SQLite database in the workspace and get JSON rows. Files are read-only unless write is set; temp tables work. " +
			"readfile(path) gives a file's text, so json_each(readfile(path)) sifts JSON.",
		Effects: policy.Effects{Writes: true}, AlwaysAsks: "a write",
		Summary: func(a sqlArgs) string {
			if a.Write {
				return "write to " + cmp.Or(a.Database, "memory") + ": " + a.SQL
			}
			return cmp.Or(a.Database, "memory") + ": " + a.SQL
		},
		EffectsOf: func(_ policy.Turn, a sqlArgs) policy.Effects { return policy.ConfirmIf(a.Write) },
		Run: func(ctx context.Context, call tool.Call, a sqlArgs) (tool.Result, error) {
			access := sandbox.ReadWorkspace
			if a.Write {
				access = sandbox.WriteWorkspace
			}
			return k.run(ctx, call.Agent, sqlRunner, access, a.commonArgs, request{Code: a.SQL, Database: a.Database, Attach: a.Attach, Write: a.Write})
		},
	})
	return feature.Feature{Sources: []tool.Source{{Tools: k.offered, Known: []*tool.Tool{k.python, k.sql}}}, Close: k.tasks.Close}
}

// offered returns the tools that an agent's image can run, unless the settings turn them off.
func (k *kit) offered(agent string) []*tool.Tool {
	if w := k.Settings.Current().GetWorkspace(); w != nil && w.CodeExec != nil && !w.GetCodeExec() {
		return nil
	}
	switch has := k.abilities(agent); {
	case has.SQLite:
		return []*tool.Tool{k.python, k.sql}
	case has.Python:
		return []*tool.Tool{k.python}
	}
	return nil
}

// request is the first line of a runner's input. The inputs' bytes follow it.
type request struct {
	Code     string            `json:"code"`
	Database string            `json:"database"`
	Attach   map[string]string `json:"attach"`
	Write    bool              `json:"write"`
	Seconds  uint              `json:"seconds"`
	Inputs   []input           `json:"inputs"`
}

type input struct {
	Path string `json:"path"`
	Size int    `json:"size"`
}

// python is the command for a script. -I keeps a file in the workspace from being imported in place
// of a standard module.
func python(script string) []string {
	return []string{"python3", "-I", "-B", "-u", "-X", "utf8", "-c", script}
}

func (k *kit) stdin(ctx context.Context, agent string, req request, inputs []string) (io.Reader, error) {
	parts, room := []io.Reader{nil}, maxInputs
	for _, name := range inputs {
		full := strings.TrimPrefix(strings.TrimSpace(name), "~/")
		if !path.IsAbs(full) {
			full = path.Join(sandbox.Home, full)
		}
		if full = path.Clean(full); !strings.HasPrefix(full, sandbox.Scratch+"/") {
			return nil, fmt.Errorf("the input %.200q is not in ~/.scratch; the workspace's files are there without being named", name)
		}
		data, err := k.Boxes.Files(agent).ReadFile(ctx, full, maxInputs)
		if err != nil {
			return nil, err
		}
		if room -= len(data); room < 0 {
			return nil, errors.New("the inputs may have 32 MiB in all; name fewer")
		}
		req.Inputs, parts = append(req.Inputs, input{full, len(data)}), append(parts, bytes.NewReader(data))
	}
	header, err := json.Marshal(req)
	parts[0] = bytes.NewReader(append(header, '\n'))
	return io.MultiReader(parts...), err
}

func (k *kit) run(ctx context.Context, agent, runner string, access sandbox.Access, common commonArgs, req request) (tool.Result, error) {
	req.Seconds = min(cmp.Or(common.TimeoutSeconds, defaultSeconds), maxSeconds)
	stdin, err := k.stdin(ctx, agent, req, common.Inputs)
	if err != nil {
		return tool.Result{}, err
	}
	spec := k.Boxes.Spec(agent)
	spec.Memory = min(spec.Memory, maxMemory)
	exit, err := k.Boxes.Confine(ctx, agent, spec, sandbox.Confined{
		Argv: python(prelude + runner), Access: access, Stdin: stdin, Timeout: time.Duration(req.Seconds) * time.Second,
	})
	const killed = 137
	out, ending := strings.TrimSuffix(string(exit.Output), "\n"), fmt.Sprintf("exit %d", exit.Status)
	switch {
	case err != nil:
		return tool.Result{Text: out}, err
	case exit.TimedOut:
		ending = fmt.Sprintf("[Killed at the time limit of %d s. timeout_seconds may be up to %d.]", req.Seconds, maxSeconds)
	case exit.Status == killed:
		ending = fmt.Sprintf("[Killed, most likely at the memory limit of %s.]", units.BytesSize(float64(spec.Memory)))
	case exit.Status == 0:
		return tool.Result{Text: cmp.Or(out, "(no output)")}, nil
	}
	return tool.Result{Text: strings.TrimPrefix(out+"\n"+ending, "\n"), Failed: true}, nil
}
