package llm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/squadplane/squad/proto/backoff"
)

// wireError is an error as any of the providers writes it.
type wireError struct {
	message string
	// codes is its type and codes, in lower case.
	codes []string
	// status is the HTTP status that it names, if any.
	status int
}

// UnmarshalJSON takes a string, an error object, or an object or array that wraps one.
func (w *wireError) UnmarshalJSON(data []byte) error {
	var list []json.RawMessage
	if json.Unmarshal(data, &list) == nil && len(list) > 0 {
		data = list[0]
	}
	var e struct {
		Error, Message, Detail, Type, Code, Status json.RawMessage
		Details                                    struct {
			Code string `json:"error_code"`
		}
		Metadata struct{ Raw json.RawMessage }
	}
	_ = json.Unmarshal(data, &e) // Fields of other shapes are left empty.
	if present(e.Error) {
		_ = w.UnmarshalJSON(e.Error)
	}
	w.message = cmp.Or(w.message, stringOf(data), stringOf(e.Message), stringOf(e.Detail))
	if upstream := stringOf(e.Metadata.Raw); upstream != "" {
		w.message += ": " + upstream
	}
	for _, code := range []string{stringOf(e.Type), stringOf(e.Code), stringOf(e.Status), e.Details.Code} {
		w.codes = append(w.codes, strings.ToLower(code))
	}
	if status, err := strconv.Atoi(string(e.Code)); err == nil && status >= 400 && status < 600 {
		w.status = status
	}
	return nil
}

func parseError(data []byte) *wireError {
	w := &wireError{}
	_ = json.Unmarshal(data, w) // What is not JSON is shown as it is.
	w.message = cmp.Or(w.message, string(bytes.TrimSpace(data)))
	return w
}

func (w *wireError) is(codes ...string) bool {
	return slices.ContainsFunc(codes, func(code string) bool { return slices.Contains(w.codes, code) })
}

func mentions(message string, phrases ...string) bool {
	message = strings.ToLower(message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

// class goes by codes before words: a throttle may well mention quota, billing or length.
func (w *wireError) class(status int) Class {
	switch {
	case status == http.StatusPaymentRequired, w.is("insufficient_quota", "enforced_spend_limit_reached", "billing_error", "billing_hard_limit_reached"):
		return Billing
	case status == http.StatusUnauthorized, w.is("authentication_error", "invalid_api_key"):
		return Auth
	case status == http.StatusRequestEntityTooLarge, w.is("context_length_exceeded", "exceed_context_size_error", "request_too_large"):
		return Overflow
	case status == http.StatusTooManyRequests:
		return Transient
	case mentions(w.message, "prompt is too long", "maximum context length", "input token count", "maximum prompt length",
		"reduce the length", "exceeds the available context size", "exceed context limit", "exceeds the context window", "many-image requests"):
		return Overflow
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status >= 500:
		return Transient
	case mentions(w.message, "credit balance is too low", "any credits", "all available credits"):
		return Billing
	case mentions(w.message, "api key not valid", "valid api key", "incorrect api key"):
		return Auth
	case w.is("tool_use_failed"):
		// Groq's word for a call that the model wrote badly, and may write well next time.
		return Transient
	case status != 0, w.is("invalid_request_error", "invalid_prompt", "permission_error", "not_found_error"):
		return Rejected
	}
	return Transient
}

// inStream is the failure that w reports after a status of 200.
func (w *wireError) inStream() *Error {
	if w == nil || w.message == "" {
		return &Error{Class: Transient, Message: "the provider failed in mid-reply, and gave no reason"}
	}
	return &Error{Class: w.class(w.status), Message: w.message}
}

// refusal is the failure in a response that is not a stream.
func refusal(resp *http.Response, body []byte) *Error {
	w, status := parseError(body), resp.StatusCode
	e := &Error{
		Class:      w.class(status),
		Message:    fmt.Sprintf("HTTP %d: %s", status, cmp.Or(w.message, http.StatusText(status))),
		Status:     status,
		RetryAfter: backoff.RetryAfter(resp.Header),
		// A gateway that gave up waiting may have left the model running.
		Free: status != http.StatusOK && status != http.StatusGatewayTimeout && status != 524,
	}
	switch should := resp.Header.Get("X-Should-Retry"); {
	case status == http.StatusOK && w.status != 0:
		e.Class = w.class(w.status)
	case status < http.StatusMultipleChoices:
		e.Message = "the answer is not an event stream; check the provider's api and base_url: " + e.Message
	case status < http.StatusBadRequest:
		e.Message = fmt.Sprintf("HTTP %d: the provider redirects to %s, and a key never follows a redirect; correct its base_url", status, resp.Header.Get("Location"))
	case should == "true" && e.Class == Rejected:
		e.Class = Transient
	case should == "false" && e.Class == Transient:
		e.Class = Rejected
	}
	return e
}

// refusesReasoning says that e is about reasoning blocks that were sent back, as happens when the key
// now belongs to another account.
func (e *Error) refusesReasoning() bool {
	return e.Class == Rejected && mentions(e.Message,
		"bound to a different conversation", "encrypted content", "`thinking`", "`redacted_thinking`", "of type 'reasoning'")
}

// stopped takes in why the model stopped, in any API's words.
func (d *draft) stopped(reason string) *Error {
	switch reason {
	case "length", "max_tokens", "max_output_tokens":
		d.Cut = true
	case "content_filter", "refusal":
		d.filtered = true
	case "model_context_window_exceeded", "model_length":
		return &Error{Class: Overflow, Message: "the reply ran past the end of the model's context window"}
	case "error", "insufficient_system_resource":
		return &Error{Class: Transient, Message: "the provider broke off the reply: " + reason}
	}
	return nil
}

func errGarbled(err error) *Error {
	return &Error{Class: Transient, Message: "the provider sent an event that cannot be read: " + err.Error()}
}

func errUnfinishedCall() *Error {
	return &Error{Class: Transient, Message: "the reply ended in the middle of a tool call"}
}
