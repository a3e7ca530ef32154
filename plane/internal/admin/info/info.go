// Package info reports an agent's status: to the operator as /info, and to the agent itself as
// console_status.
package info

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	"github.com/squadplane/squad/plane/internal/model/catalog"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox"
)

// recent is how many replies the cache's hit rate is taken over.
const recent = 50

// Deps are the parts of the plane that the status uses.
type Deps struct {
	DB     *store.DB
	Agents *agent.Registry
	Meter  *spend.Meter
	Gate   *tool.Gate
	Models *catalog.Catalog
	// Dir is the state directory.
	Dir string
	// Facts returns the facts of every feature.
	Facts func() []feature.Fact
}

type info struct{ Deps }

// New returns /info and console_status.
func New(deps Deps) feature.Feature {
	in := &info{deps}
	return feature.Feature{Tools: []*tool.Tool{in.tool()}, Commands: []command.Command{in.command()}, Facts: []feature.Fact{
		{Label: "time", Tell: func(string) string { return time.Now().Format("Monday 2006-01-02 15:04:05 MST (-07:00)") }},
		{Label: "model", Reveals: policy.Settings, Tell: in.model},
		{Label: "spent", Reveals: policy.Settings, Tell: in.Meter.Describe},
		{Label: "gated tools", Reveals: policy.Settings | policy.MCP | policy.Hosts, Tell: in.levels},
	}}
}

func (in *info) model(name string) string {
	m, err := in.Models.For(name)
	if err != nil {
		return "none: " + err.Error()
	}
	return m.Name
}

func (in *info) levels(name string) string {
	var gated []string
	for _, t := range in.Gate.All(name) {
		if level := in.Gate.Level(name, t); level != policy.Autonomous && len(gated) < 40 {
			gated = append(gated, fmt.Sprintf("%s (%s)", t.Name, level))
		}
	}
	return strings.Join(gated, ", ")
}

func (in *info) rows(name string, closed policy.Private) (rows []string, err error) {
	for _, fact := range in.Facts() {
		if told := fact.Tell(name); told != "" && !closed.Has(fact.Reveals) {
			rows = append(rows, fact.Label+"\t"+strings.ReplaceAll(told, "\n", "\n\t"))
		}
	}
	if closed.Has(policy.Settings) {
		return append(rows, "not shared\t"+closed.String()), nil
	}
	more, err := in.DB.Read(func(tx *store.Tx) ([]string, error) { return in.conversation(tx, name) })
	return append(rows, more...), err
}

func (in *info) conversation(tx *store.Tx, name string) ([]string, error) {
	head, err := conversation.Head(tx, name)
	if err != nil {
		return nil, err
	}
	var replies, used, prompts, cached int64
	condensed := ""
	err = conversation.Scan(tx, conversation.Span{Conversation: head.GetConversation(), Before: head.GetSeq() + 1}, func(e *squadv1.Entry) bool {
		if e.GetSummary() != nil && replies == 0 {
			condensed = ", and condensed since"
		}
		if u := e.GetReply().GetUsage(); u != nil {
			prompt := u.GetInputTokens() + u.GetCachedInputTokens() + u.GetCacheWriteTokens()
			if used == 0 && e.GetReply().GetPrefix() != 0 {
				used = prompt + u.GetOutputTokens()
			}
			replies, prompts, cached = replies+1, prompts+prompt, cached+u.GetCachedInputTokens()
		}
		return replies < recent
	})
	rows := []string{fmt.Sprintf("conversation\t%d: %d entries, %d queued", head.GetConversation(), head.GetSeq(), in.Agents.Get(name).GetQueued())}
	if m, err := in.Models.For(name); err == nil {
		rows = append(rows, fmt.Sprintf("context\t%s of %s tokens (%d%%) at the last reply%s", show.Count(used), show.Count(m.Context), 100*used/m.Context, condensed))
	}
	if prompts > 0 {
		rows = append(rows, fmt.Sprintf("cache hits\t%d%% of input over the last %d replies", 100*cached/prompts, replies))
	}
	return append(rows, "workspace\t"+sandbox.Workspace, "scratch\t"+spill.Folder(head.GetConversation())), err
}

// command returns /info.
func (in *info) command() command.Command {
	return command.Command{
		Name: "info", Summary: "its model, spend, context, cache hit rate, sandbox and paths",
		Run: func(_ context.Context, c command.Call) (string, error) {
			rows, err := in.rows(c.Agent, 0)
			return command.Columns(append(rows, "plane's state\t"+in.Dir)), err
		},
	}
}

// tool returns console_status.
func (in *info) tool() *tool.Tool {
	run := func(_ context.Context, call tool.Call, _ struct{}) (tool.Result, error) {
		rows, err := in.rows(call.Agent, call.Withheld)
		return tool.Result{Text: command.Columns(rows)}, err
	}
	return tool.New(tool.Spec[struct{}]{
		Name: "console_status", Description: "Get the date and time, what you have spent today, and your settings.",
		Run: run, Resume: run,
	})
}
