package mail

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"
	"unicode"

	"github.com/squadplane/squad/plane/internal/automation/trigger"
	"github.com/squadplane/squad/plane/internal/base/text"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const saveWithin = 2 * time.Minute

// Source describes a mailbox to the triggers.
func Source(name string, check func(agent string) error) trigger.Source {
	return trigger.Source{Name: name, Fields: []string{"from", "claimed_from", "to", "subject", "body"}, Drafts: true, Check: check}
}

// Item is the message as triggers get it. Its from field is set only if the sender is verified.
// reply is where a draft goes, and its channel is the item's source. id is the mail's id for the
// mail tools.
func (m *Message) Item(agent, id string, verified bool, reply *squadv1.Destination) trigger.Item {
	item := trigger.Item{
		Agent: agent, Source: reply.GetChannel(), Text: "Id: " + id + "\n" + m.Text(), Thread: m.Thread(),
		Fields: map[string]string{"claimed_from": m.From, "to": strings.Join(m.To, ", "), "subject": m.Subject, "body": m.BodyText()},
	}
	if verified {
		item.Fields["from"] = m.From
	} else {
		item.Text = "(The sender is not authenticated, and may be anyone.)\n" + item.Text
	}
	if m.From != "" {
		item.Reply = reply
	}
	return item
}

// Save writes the attachments to an agent's workspace, in the same place each time, and says where
// each is or why it is not. The result has the sender's file names, so it must be fenced.
func (m *Message) Save(ctx context.Context, write FileWriter, agent string) string {
	ctx, cancel := context.WithTimeout(ctx, saveWithin)
	defer cancel()
	var lines []string
	taken := map[string]bool{}
	for i, f := range m.Files {
		name := fileName(f.Name)
		for taken[name] {
			name = fmt.Sprint(i+1, "-", name)
		}
		taken[name] = true
		file := fmt.Sprintf("~/workspace/mail/%x/%s", m.digest[:5], name)
		if err := write(ctx, agent, file, f.Data); err != nil {
			lines = append(lines, fmt.Sprintf("%s is still in the mailbox, but could not be saved: %s", name, text.Line(err.Error(), 200)))
		} else {
			lines = append(lines, fmt.Sprintf("Saved %s (%d bytes)", file, len(f.Data)))
		}
	}
	return strings.Join(lines, "\n")
}

// fileName keeps of a sender's name for a file what is safe in a path and in a shell.
func fileName(given string) string {
	name := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, path.Base(strings.ReplaceAll(given, `\`, "/")))
	if name = strings.TrimLeft(text.Tail(name, 120), ".-"); name == "" {
		return "attachment"
	}
	return name
}
