package telegram

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/redact"
	"github.com/squadplane/squad/plane/internal/base/text"
)

const (
	usualURL = "https://api.telegram.org"
	// maxReply is far above a hundred updates of the longest kind.
	maxReply = 32 << 20
	// callTime outlasts a long poll.
	callTime = (pollSeconds + 25) * time.Second
)

type user struct {
	ID        int64  `json:"id"`
	FirstName string `json:"first_name"`
	Username  string `json:"username"`
}

func (u user) name() string {
	if u.Username != "" {
		return "@" + text.Line(u.Username, 64)
	}
	return text.Line(u.FirstName, 64)
}

type message struct {
	ID   int64 `json:"message_id"`
	From user  `json:"from"`
	Chat struct {
		ID   int64  `json:"id"`
		Type string `json:"type"`
	} `json:"chat"`
	Text    string `json:"text"`
	Caption string `json:"caption"`
	// Forwarded and ViaBot mark words that the sender did not write.
	Forwarded *struct{} `json:"forward_origin"`
	ViaBot    *struct{} `json:"via_bot"`
	ReplyTo   *message  `json:"reply_to_message"`
	Left      *user     `json:"left_chat_member"`
}

func (m *message) words() string { return cmp.Or(m.Text, m.Caption) }

type press struct {
	ID      string   `json:"id"`
	From    user     `json:"from"`
	Message *message `json:"message"`
	Data    string   `json:"data"`
}

type update struct {
	ID      int64    `json:"update_id"`
	Message *message `json:"message"`
	Press   *press   `json:"callback_query"`
}

type button struct {
	Text string `json:"text"`
	Data string `json:"callback_data"`
}

type keyboard struct {
	Rows [][]button `json:"inline_keyboard"`
}

type preview struct {
	Disabled bool `json:"is_disabled"`
}

// params has the parameters of every method that squad calls.
type params struct {
	Offset   int64     `json:"offset,omitempty"`
	Timeout  int       `json:"timeout,omitempty"`
	Allowed  []string  `json:"allowed_updates,omitempty"`
	Chat     int64     `json:"chat_id,omitempty"`
	Message  int64     `json:"message_id,omitempty"`
	Press    string    `json:"callback_query_id,omitempty"`
	Text     string    `json:"text,omitempty"`
	Entities []entity  `json:"entities,omitempty"`
	Preview  *preview  `json:"link_preview_options,omitempty"`
	Keyboard *keyboard `json:"reply_markup,omitempty"`
}

// refusal is an error that the Bot API answered with.
type refusal struct {
	code int
	said string
	wait time.Duration
}

func (r *refusal) Error() string { return fmt.Sprintf("Telegram answered %d: %s", r.code, r.said) }

// client is the Bot API for one bot.
type client struct {
	transport  http.RoundTripper
	url, token string
}

// call makes one request. The token is part of the address, so it is removed from every error.
func call[T any](ctx context.Context, c client, method string, p params) (result T, _ error) {
	scrub := func(said string) string {
		_, private, _ := strings.Cut(c.token, ":")
		return text.Line(redact.New(private).Text(said), 300)
	}
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	body, _ := json.Marshal(p) // it has no value that fails
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/bot"+c.token+"/"+method, bytes.NewReader(body))
	if err != nil {
		return result, errors.New(scrub(err.Error()))
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return result, errors.New("Telegram can't be reached: " + scrub(err.Error()))
	}
	defer resp.Body.Close()
	var reply struct {
		OK          bool   `json:"ok"`
		Result      T      `json:"result"`
		Description string `json:"description"`
		Parameters  struct {
			RetryAfter int64 `json:"retry_after"`
		} `json:"parameters"`
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(&reply); err != nil {
		return result, fmt.Errorf("the answer from Telegram (%d) can't be read: %s", resp.StatusCode, scrub(err.Error()))
	}
	if !reply.OK {
		return result, &refusal{resp.StatusCode, scrub(reply.Description), time.Duration(reply.Parameters.RetryAfter) * time.Second}
	}
	return reply.Result, nil
}

// tell is call for a method whose result is not needed.
func tell(ctx context.Context, c client, method string, p params) error {
	_, err := call[json.RawMessage](ctx, c, method, p)
	return err
}
