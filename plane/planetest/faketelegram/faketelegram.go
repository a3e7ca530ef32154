// Package faketelegram is the Bot API on loopback. It refuses what Telegram refuses.
package faketelegram

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
)

// Object is a JSON object.
type Object = map[string]any

// Call is the parameters of a request.
type Call struct {
	Offset, Timeout int64
	Chat            int64  `json:"chat_id"`
	ParseMode       string `json:"parse_mode"`
	Text            string
	Entities        []struct {
		Type           string
		Offset, Length int
	}
	Preview struct {
		Disabled bool `json:"is_disabled"`
	} `json:"link_preview_options"`
	Markup struct {
		Rows [][]struct {
			Text string
			Data string `json:"callback_data"`
		} `json:"inline_keyboard"`
	} `json:"reply_markup"`
}

// Bot is one bot, which starts with a webhook set.
type Bot struct {
	Token string

	server  *Server
	id      int64
	next    int64
	updates []Object
	webhook bool
	calls   map[string][]Call
	// failures answer the next sendMessage calls.
	failures []Object
}

// Server is the API.
type Server struct {
	URL string

	mu      sync.Mutex
	bots    map[string]*Bot
	arrived broadcast.Signal
}

// Start serves until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{bots: map[string]*Bot{}}
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// NewBot makes a bot whose first update has the id first.
func (s *Server) NewBot(id, first int64) *Bot {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &Bot{Token: fmt.Sprintf("%d:AAH-secret_part%d", id, id), server: s, id: id, next: first, webhook: true, calls: map[string][]Call{}}
	s.bots[b.Token] = b
	return b
}

// DeleteWebhook leaves the bot as it is once a plane has been given its token.
func (b *Bot) DeleteWebhook() {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	b.webhook = false
}

func (b *Bot) push(kind string, body Object) {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	b.updates = append(b.updates, Object{"update_id": b.next, kind: body})
	b.next++
	b.server.arrived.Fire()
}

func account(id int64) Object { return Object{"id": id, "first_name": fmt.Sprint("account ", id)} }

// Write sends the bot a message, with any more fields. A group's id is negative.
func (b *Bot) Write(from, chat int64, text string, more Object) {
	kind := "private"
	if chat < 0 {
		kind = "supergroup"
	}
	m := Object{"message_id": 1, "from": account(from), "chat": Object{"id": chat, "type": kind}, "text": text}
	maps.Copy(m, more)
	b.push("message", m)
}

// Press presses a button.
func (b *Bot) Press(from int64, data string) {
	b.push("callback_query", Object{"id": "1", "from": account(from), "data": data, "message": Object{"message_id": 1, "chat": Object{"id": from}}})
}

// FailNext refuses one sendMessage.
func (b *Bot) FailNext(code int, description string, retryAfter int) {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	failure := refuse(code, description)
	failure["parameters"] = Object{"retry_after": retryAfter}
	b.failures = append(b.failures, failure)
}

// Calls returns the accepted calls of a method.
func (b *Bot) Calls(method string) []Call {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	return slices.Clone(b.calls[method])
}

func refuse(code int, description string) Object {
	return Object{"ok": false, "error_code": code, "description": description}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token, method, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/bot"), "/")
	var c Call
	reply := refuse(http.StatusBadRequest, "Bad Request: can't parse JSON")
	if json.NewDecoder(r.Body).Decode(&c) == nil {
		arrived := s.arrived.Next()
		reply = s.answer(token, method, c)
		if updates, polled := reply["result"].([]Object); polled && len(updates) == 0 {
			select {
			case <-arrived:
				reply = s.answer(token, method, c)
			case <-time.After(time.Duration(c.Timeout) * time.Second):
			case <-r.Context().Done():
			}
		}
	}
	if code, failed := reply["error_code"].(int); failed {
		w.WriteHeader(code)
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *Server) answer(token, method string, c Call) Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, reply := s.bots[token], Object{"ok": true, "result": true}
	switch {
	case b == nil:
		return refuse(http.StatusUnauthorized, "Unauthorized: "+token)
	case method == "getMe":
		reply["result"] = Object{"id": b.id, "is_bot": true, "username": fmt.Sprint("n", b.id, "_bot")}
	case method == "deleteWebhook":
		b.webhook = false
	case method == "getUpdates" && b.webhook:
		return refuse(http.StatusConflict, "Conflict: can't use getUpdates method while webhook is active")
	case method == "getUpdates":
		b.updates = slices.DeleteFunc(b.updates, func(u Object) bool { return u["update_id"].(int64) < c.Offset })
		reply["result"] = append([]Object{}, b.updates[:min(100, len(b.updates))]...)
	case method == "sendMessage" && len(b.failures) > 0:
		reply, b.failures = b.failures[0], b.failures[1:]
		return reply
	case method == "sendMessage":
		if problem := c.problem(); problem != "" {
			return refuse(http.StatusBadRequest, "Bad Request: "+problem)
		}
	case method != "answerCallbackQuery" && method != "editMessageReplyMarkup":
		return refuse(http.StatusNotFound, "Not Found")
	}
	b.calls[method] = append(b.calls[method], c)
	return reply
}

func (c Call) problem() string {
	units := len(utf16.Encode([]rune(c.Text)))
	switch {
	case c.Chat == 0:
		return "chat not found"
	case strings.TrimSpace(c.Text) == "":
		return "message text is empty"
	case units > 4096:
		return "message is too long"
	case c.ParseMode != "":
		return "can't parse entities"
	}
	for _, e := range c.Entities {
		if e.Offset < 0 || e.Length <= 0 || e.Offset+e.Length > units {
			return "entity is out of range"
		}
	}
	for _, button := range slices.Concat(c.Markup.Rows...) {
		if len(button.Data) > 64 {
			return "BUTTON_DATA_INVALID"
		}
	}
	return ""
}
