package history

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const maxListed = 30

func (h *history) commands() []command.Command {
	return []command.Command{{
		Name: "new", Summary: "file this conversation under /history, and start another",
		Run: func(ctx context.Context, c command.Call) (string, error) {
			_, err := h.open(ctx, c.Agent, 0)
			return "This is a new conversation; /history has the others.", err
		},
	}, {
		Name: "history", Usage: "[search words|open id]", Summary: "its conversations: list, search or reopen them",
		Run: h.command, Complete: h.complete,
	}, {
		Name: "compact", Summary: "condense the middle of the conversation now; the log stays whole",
		Run: func(ctx context.Context, c command.Call) (string, error) {
			before, after, err := h.Turns.Compact(ctx, c.Agent)
			return fmt.Sprintf("Condensed from about %s tokens to about %s.", show.Count(before), show.Count(after)), err
		},
	}, {
		Name: "drop", Usage: "seq", Summary: "take one entry of the transcript out of what the model sees",
		Run: h.drop,
	}, {
		Name: "clear", Summary: "forget the conversation for good; files, memory and settings stay",
		Run: func(ctx context.Context, c command.Call) (string, error) {
			_, err := h.clear(ctx, c.Agent)
			return "The conversation is forgotten. Files, memory and settings stay.", err
		},
	}}
}

func number(word string) (uint64, error) {
	n, err := strconv.ParseUint(strings.TrimPrefix(word, "#"), 10, 64)
	if err != nil || n == 0 {
		return 0, command.ErrUsage
	}
	return n, nil
}

func (h *history) command(ctx context.Context, c command.Call) (string, error) {
	switch c.Arg(0) {
	case "open":
		id, err := number(strings.Join(c.Args[1:], " "))
		if err == nil {
			_, err = h.open(ctx, c.Agent, id)
		}
		return fmt.Sprintf("Conversation %d is open again.", id), err
	case "search":
		if len(c.Args) == 1 {
			return "", command.ErrUsage
		}
		return h.show(c.Agent, strings.Join(c.Args[1:], " "))
	default:
		return h.show(c.Agent, c.Rest)
	}
}

func (h *history) show(name, query string) (string, error) {
	list, more, err := h.list(name, query, 0, maxListed)
	if err != nil || len(list) == 0 {
		return fmt.Sprintf("No conversation holds %q.", query), err
	}
	var rows []string
	for _, c := range list {
		when, about := "", c.GetTitle()
		if c.GetUpdated() != nil {
			when = c.GetUpdated().AsTime().Format("2006-01-02 15:04 UTC")
		}
		if c.GetCurrent() {
			when = "current"
		}
		if c.GetMatch() != "" {
			about += " — " + c.GetMatch()
		}
		rows = append(rows, fmt.Sprintf("%d\t%s\t%s", c.GetId(), when, about))
	}
	if more {
		return command.Columns(rows) + "\nThere are older ones; /history search finds them.", nil
	}
	return command.Columns(rows), nil
}

func (h *history) complete(c command.Call) (words []*squadv1.Completion) {
	if len(c.Args) == 0 {
		return command.Words("search", "open")
	}
	if len(c.Args) == 1 && c.Arg(0) == "open" {
		list, _, _ := h.list(c.Agent, "", 0, maxListed)
		for _, conversation := range list {
			if !conversation.GetCurrent() {
				words = append(words, &squadv1.Completion{Word: strconv.FormatUint(conversation.GetId(), 10), Note: conversation.GetTitle()})
			}
		}
	}
	return words
}

func (h *history) drop(ctx context.Context, c command.Call) (string, error) {
	seq, err := number(c.Rest)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("The model no longer sees entry %d.", seq), h.Turns.Between(ctx, c.Agent, func(context.Context) error {
		return h.DB.Update(func(tx *store.Tx) error {
			head, err := conversation.Head(tx, c.Agent)
			if err != nil {
				return err
			}
			switch e, err := conversation.Get(tx, head.GetConversation(), seq); {
			case err != nil:
				return err
			case e == nil:
				return fault.NotFound.New("there is no entry %d; `squad transcript` numbers them", seq)
			case e.GetMessage() == nil && e.GetReply() == nil && e.GetResult() == nil && e.GetSummary() == nil:
				return fault.Invalid.New("entry %d can't be dropped: only a message, a reply (with its calls), a result or a summary can", seq)
			}
			return h.Log.Append(tx, c.Agent, &squadv1.Entry{Body: &squadv1.Entry_Drop{Drop: &squadv1.Drop{Seq: seq}}})
		})
	})
}
