package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/sandbox"
)

const (
	defaultSeconds = 600
	maxSeconds     = 7200
	sigkilled      = 137
	killPatience   = 10 * time.Second
)

type bashArgs struct {
	Command        string `json:"command"`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty" jsonschema:"Default 600, at most 7200."`
}

func (a bashArgs) seconds() int { return min(cmp.Or(a.TimeoutSeconds, defaultSeconds), maxSeconds) }

func (k kit) bashTool() *tool.Tool {
	return tool.New(tool.Spec[bashArgs]{
		Name: "bash",
		Description: "Run a bash command in your sandbox and get its stdout and stderr. Each call is a new shell " +
			"in ~/workspace, with no terminal and no input. It returns when the shell exits; a job started " +
			"with & keeps running, so send its output to a file.",
		Effects: policy.Effects{Writes: true},
		// A command can use whatever key the proxy attaches, and so can what it leaves running.
		EffectsOf: func(t policy.Turn, _ bashArgs) (e policy.Effects) {
			if k.grants.HasPrivate(t.Agent) {
				e.Reads = policy.Keys
			}
			return e
		},
		Refine:  nonNegative("timeout_seconds"),
		Summary: func(a bashArgs) string { return a.Command },
		Run: func(ctx context.Context, call tool.Call, a bashArgs) (tool.Result, error) {
			if strings.ContainsRune(a.Command, 0) {
				return tool.Result{}, errors.New(`a command cannot hold a NUL byte; make one with printf '\0'`)
			}
			box := k.boxes.Box(call.Agent)
			// The sandbox is started first, so that a failure to start is known to have run nothing.
			if err := box.Ready(ctx); err != nil {
				return tool.Result{}, err
			}
			command := sandbox.Command{ID: call.ID, Script: a.Command, Timeout: time.Duration(a.seconds()) * time.Second}
			exit, err := box.Run(ctx, command, call.Stream)
			return finish(ctx, box, call, a, exit, err)
		},
		Resume: func(ctx context.Context, call tool.Call, a bashArgs) (tool.Result, error) {
			box := k.boxes.Box(call.Agent)
			exit, err := box.Collect(ctx, call.ID, call.Stream)
			return finish(ctx, box, call, a, exit, err)
		},
	})
}

// finish turns the end of a wait for a command into a result, killing the command if need be.
func finish(ctx context.Context, box *sandbox.Box, call tool.Call, a bashArgs, exit sandbox.Exit, err error) (tool.Result, error) {
	switch {
	case err == nil:
		if exit.Status == sigkilled && !exit.TimedOut {
			exit.Output = append(exit.Output, "\n[Killed, most likely at the sandbox's memory limit, which is the operator's sandbox.memory.]"...)
		}
		return report(exit, a), nil
	case errors.Is(context.Cause(ctx), tool.ErrSuspended):
		return tool.Result{}, tool.ErrSuspended
	case ctx.Err() != nil:
		killing, cancel := context.WithTimeout(context.WithoutCancel(ctx), killPatience)
		defer cancel()
		if exit, err = box.Kill(killing, call.ID); err == nil {
			return report(exit, a), nil
		}
	}
	return tool.Result{}, unknown(err)
}

func report(exit sandbox.Exit, a bashArgs) tool.Result {
	out := string(exit.Output)
	if exit.Status == 0 && !exit.TimedOut {
		return tool.Result{Text: cmp.Or(out, "(no output)")}
	}
	if out != "" && !strings.HasSuffix(out, "\n") {
		out += "\n"
	}
	if exit.TimedOut {
		out += fmt.Sprintf("[Killed at the time limit of %d s. Raise timeout_seconds (at most %d), or run it in the background.]\n", a.seconds(), maxSeconds)
	}
	return tool.Result{Text: fmt.Sprintf("%sexit %d", out, exit.Status), Failed: true}
}

func unknown(err error) error { return fmt.Errorf("%w: %w", tool.ErrOutcomeUnknown, err) }
