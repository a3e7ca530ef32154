package mail

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
)

const (
	usualResults, maxResults = 20, 100
	maxRecipients            = 100
	maxBody                  = 1 << 20
	callWithin               = 5 * time.Minute
)

// Account is a mailbox as the tools use it.
type Account interface {
	// Agent names the one agent that has the account, or is "".
	Agent() string
	// Search returns the newest matches first.
	Search(context.Context, Query) ([]Summary, error)
	// Fetch returns a whole message of at most MaxBytes, and leaves it unread.
	Fetch(ctx context.Context, id string) ([]byte, error)
	// Write leaves a mail in Drafts, or sends it.
	Write(ctx context.Context, o Outgoing, send bool) error
}

// Query picks mail. All that is set must match.
type Query struct {
	// Folder is "inbox", "sent", "drafts" or "archive".
	Folder, Text, From, Subject string
	Since                       time.Time
	Unread                      bool
	Limit                       int
}

// Summary is a mail in a list.
type Summary struct {
	ID, From, Subject string
	Received          time.Time
	Unread            bool
}

// Outgoing is the arguments of draft_mail and send_mail. The recipients are always spelled out, so
// that the card shows them and no Reply-To can change them.
type Outgoing struct {
	To      []string `json:"to"`
	Cc      []string `json:"cc,omitempty"`
	Subject string   `json:"subject"`
	Body    string   `json:"body" jsonschema:"Markdown"`
	Answers string   `json:"reply_to_id,omitempty" jsonschema:"The id of the mail that this answers, to keep its thread"`
	choice
}

type choice struct {
	Account string `json:"account,omitempty" jsonschema:"Only if you have both: outlook (the default) or email"`
}

func (c choice) account() string { return c.Account }

// FileWriter puts a file in an agent's home.
type FileWriter func(ctx context.Context, agent, path string, data []byte) error

// Deps are the parts of the plane that the mail tools use.
type Deps struct {
	WriteFile FileWriter
	// Zone is the time zone in which times are read and shown.
	Zone func() *time.Location
}

// Tools gives the mail tools to each agent that has an account.
type Tools struct {
	Deps
	Feature  feature.Feature
	accounts map[string]Account
}

// New returns the tools.
func New(deps Deps) *Tools {
	ts := &Tools{Deps: deps, accounts: map[string]Account{}}
	ts.Feature.Sources = []tool.Source{tool.When(func(agent string) bool { return len(ts.accountsOf(agent)) > 0 },
		ts.searchTool(), ts.readTool(), ts.saveTool(),
		ts.writeTool("draft_mail", "Leave a mail in Drafts, for the operator to send.", false), ts.writeTool("send_mail", "Send a mail.", true),
	)}
	return ts
}

// Add adds an account. Call it before the plane starts.
func (ts *Tools) Add(name string, a Account) { ts.accounts[name] = a }

func (ts *Tools) accountsOf(agent string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ts.accounts)), func(name string) bool { return agent == "" || ts.accounts[name].Agent() != agent })
}

// accountTool makes a tool that runs on the account which a call names. source, if set, has what
// fn returns fenced as data.
func accountTool[A interface{ account() string }](ts *Tools, spec tool.Spec[A], source string, fn func(context.Context, tool.Call, Account, A) (string, error)) *tool.Tool {
	spec.Run = func(ctx context.Context, call tool.Call, args A) (tool.Result, error) {
		names, name := ts.accountsOf(call.Agent), strings.ToLower(args.account())
		if name == "" && len(names) > 0 {
			name = names[len(names)-1]
		}
		if !slices.Contains(names, name) {
			return tool.Result{}, fault.NotFound.New("you have no account %.40q; you have: %s", name, strings.Join(names, ", "))
		}
		ctx, cancel := context.WithTimeout(ctx, callWithin)
		defer cancel()
		said, err := fn(ctx, call, ts.accounts[name], args)
		if err != nil {
			return tool.Result{}, err
		}
		return tool.Result{Text: said, Source: source}, nil
	}
	return tool.New(spec)
}

// Time reads a date or a time, which is in Zone unless it has an offset.
func (ts *Tools) Time(field, given string) (time.Time, error) {
	given = strings.Replace(strings.TrimSpace(given), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, given, ts.Zone()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fault.Invalid.New("%s: write %.40q like 2030-01-31 or 2030-01-31T09:00", field, given)
}

// Clock formats a time in Zone.
func (ts *Tools) Clock(t time.Time) string { return t.In(ts.Zone()).Format("Mon 2006-01-02 15:04 MST") }

func (ts *Tools) searchTool() *tool.Tool {
	type args struct {
		Text    string `json:"text,omitempty" jsonschema:"Words that must all be in it"`
		From    string `json:"from,omitempty"`
		Subject string `json:"subject,omitempty"`
		Since   string `json:"since,omitempty" jsonschema:"A date or time, like 2030-01-31T09:00"`
		Unread  bool   `json:"unread,omitempty"`
		Folder  string `json:"folder,omitempty"`
		Limit   int    `json:"limit,omitempty" jsonschema:"Default 20, at most 100"`
		choice
	}
	return accountTool(ts, tool.Spec[args]{
		Name: "search_mail", Description: "List mail, newest first. With no arguments, the latest in the inbox.",
		Effects: policy.Effects{Reads: policy.Mail},
		Refine:  func(s *jsonschema.Schema) { s.Properties["folder"].Enum = []any{"inbox", "sent", "drafts", "archive"} },
		Summary: func(a args) string { return cmp.Or(a.Text, a.Subject, a.From, a.Folder, "inbox") },
	}, "mail", func(ctx context.Context, _ tool.Call, account Account, a args) (_ string, err error) {
		q := Query{Folder: cmp.Or(a.Folder, "inbox"), Text: a.Text, From: a.From, Subject: a.Subject, Unread: a.Unread}
		if q.Limit = min(cmp.Or(max(a.Limit, 0), usualResults), maxResults); a.Since != "" {
			if q.Since, err = ts.Time("since", a.Since); err != nil {
				return "", err
			}
		}
		found, err := account.Search(ctx, q)
		lines := []string{fmt.Sprintf("It is %s. Found: %d.", ts.Clock(time.Now()), len(found))}
		if len(found) == q.Limit {
			lines[0] += " There may be older ones."
		}
		for _, s := range found {
			state := "read"
			if s.Unread {
				state = "unread"
			}
			lines = append(lines, fmt.Sprintf("%s · %s · from %s · id %s · %s", ts.Clock(s.Received), state, text.Line(s.From, 300), s.ID, text.Line(s.Subject, 300)))
		}
		return strings.Join(lines, "\n"), err
	})
}

type oneMail struct {
	ID string `json:"id" jsonschema:"From search_mail"`
	choice
}

func (ts *Tools) mailTool(spec tool.Spec[oneMail], fn func(context.Context, tool.Call, *Message) string) *tool.Tool {
	spec.Effects.Reads = policy.Mail
	spec.Summary = func(a oneMail) string { return a.ID }
	return accountTool(ts, spec, "mail", func(ctx context.Context, call tool.Call, account Account, a oneMail) (string, error) {
		m, err := Read(ctx, account, a.ID)
		if err != nil {
			return "", err
		}
		return fn(ctx, call, m), nil
	})
}

// Read fetches and parses a message. If that message can never be read, the error is
// fault.Invalid, NotFound or Exhausted.
func Read(ctx context.Context, account Account, id string) (*Message, error) {
	raw, err := account.Fetch(ctx, id)
	if err != nil {
		return nil, err
	}
	m, err := Parse(raw)
	if err != nil {
		return nil, fault.Invalid.New("%w", err)
	}
	return m, nil
}

// TooLarge is the error for a message of more than MaxBytes.
func TooLarge() error { return fault.Exhausted.New("that mail is larger than %d MiB", MaxBytes>>20) }

func (ts *Tools) readTool() *tool.Tool {
	return ts.mailTool(tool.Spec[oneMail]{Name: "read_mail", Description: "Read one mail. It stays unread."},
		func(_ context.Context, _ tool.Call, m *Message) string { return m.Text() })
}

func (ts *Tools) saveTool() *tool.Tool {
	return ts.mailTool(tool.Spec[oneMail]{Name: "save_attachments", Description: "Save one mail's attachments in the workspace.", Effects: policy.Effects{Writes: true}},
		func(ctx context.Context, call tool.Call, m *Message) string {
			return cmp.Or(m.Save(ctx, ts.WriteFile, call.Agent), "It has no attachments.")
		})
}

// Recipients checks a list of addresses, and returns them bare.
func Recipients(field string, given []string) (bare []string, _ error) {
	if len(given) > maxRecipients {
		return nil, fault.Invalid.New("%s can have %d addresses", field, maxRecipients)
	}
	for _, typed := range given {
		address, err := Address(typed)
		if err != nil {
			return nil, fmt.Errorf("%s has %.80q: %w", field, typed, err)
		}
		bare = append(bare, address)
	}
	return bare, nil
}

func (o *Outgoing) check() (err error) {
	if len(o.To) == 0 || len(o.Body) > maxBody {
		return fault.Invalid.New("a mail needs an address in to, and a body of at most 1 MiB")
	}
	if o.To, err = Recipients("to", o.To); err == nil {
		o.Cc, err = Recipients("cc", o.Cc)
	}
	o.Subject = text.Line(o.Subject, 250)
	return err
}

func (ts *Tools) writeTool(name, about string, send bool) *tool.Tool {
	return accountTool(ts, tool.Spec[Outgoing]{
		Name: name, Description: about, Level: policy.Confirm, Effects: policy.Effects{Reads: policy.Mail, Acts: true, Sends: send},
		Summary: func(o Outgoing) string {
			return "to " + strings.Join(slices.Concat(o.To, o.Cc), ", ") + ": " + o.Subject
		},
	}, "", func(ctx context.Context, _ tool.Call, account Account, o Outgoing) (string, error) {
		if err := o.check(); err != nil {
			return "", err
		}
		if send {
			return "Sent.", account.Write(ctx, o, true)
		}
		return "It is in Drafts, and was not sent.", account.Write(ctx, o, false)
	})
}
