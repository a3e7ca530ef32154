package turn

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/squadplane/squad/plane/internal/model/llm"
)

// flaw is why a reply with no call is not an answer either.
type flaw struct{ notice, prompt string }

var (
	announced = &flaw{
		"The reply announced an action without taking it; asking again.",
		"you announced an action but called no tool, so nothing happened. Make the call now, or give your final answer.",
	}
	writtenOut = &flaw{
		"The reply wrote a tool call as text; asking again.",
		"you wrote a tool call as text, so it did not run. Make it as a real tool call, or give your final answer.",
	}
)

// A false alarm costs a request and replaces a good answer, so each pattern wants a reply that is
// little else.
const (
	longestAnnouncement = 400
	longestPreamble     = 200
)

type patterns struct{ intent, offer, sentence, markup, call *regexp.Regexp }

var repairPatterns = sync.OnceValue(func() patterns {
	const verbs = `run|re-?run|execute|read|open|look|take a look|check|inspect|examine|list|search|grep|find|explore|investigate|` +
		`write|create|edit|update|fix|add|remove|delete|apply|install|build|test|verify|fetch|clone|call|try`
	return patterns{
		intent: regexp.MustCompile(`(?i)^(?:(?:ok(?:ay)?|sure|alright|right|great|now|next|first|then|so),?\s+)*` +
			`(?:i(?:['’]ll| will|['’]m going to| am going to| need to)|let me|let['’]s)\s+` +
			`(?:(?:now|first|just|quickly|next|go ahead and|start by|begin by)\s+)*` +
			`(?:(?:` + verbs + `)(?:n?ing)?|(?:writ|creat|explor|examin|execut)ing|use (?:the )?\S+ tool)\b`),
		offer:    regexp.MustCompile(`(?i)\?|\b(?:once|when(?:ever)?|after|if|unless|as soon as) (?:you|it|they|that|the)\b|\b(?:tomorrow|later|tonight|next time|every|each|from now on|in \d+|at \d)`),
		sentence: regexp.MustCompile(`[.!…]+\s+|\n+|\s[—–]\s`),
		markup:   regexp.MustCompile(`(?m)^\s*(?:<tool_call>|<function[=_]|<invoke |\[TOOL_CALLS\]|<[|｜][^>\n]*(?:tool|DSML))`),
		call: regexp.MustCompile("(?ms)^\\s*(?:```\\w*\\s*)?(?:" +
			`\[?\s*\{.{0,80}?"(?:name|tool)"\s*:\s*"([\w-]+)"\s*,\s*"(?:arguments|parameters|input|args)"\s*:.*\}\s*\]?|` +
			`(?:functions\.)?([\w-]+)(?:\(\s*(?:\{|\w+\s*[=:]).*\)|\s*\{\s*".*\}))` +
			"\\s*(?:```)?\\z"),
	}
})

// flawOf returns what is wrong with a reply that made no call, or nil if it is an answer.
func flawOf(reply string, tools []llm.Tool) *flaw {
	if reply = strings.TrimSpace(reply); len(tools) == 0 || reply == "" {
		return nil
	}
	p := repairPatterns()
	if at := p.markup.FindStringIndex(reply); at != nil && at[0] <= longestPreamble && !strings.Contains(reply[:at[0]], "```") {
		return writtenOut
	}
	if strings.ContainsAny(reply[len(reply)-1:], "})]`") {
		if at := p.call.FindStringSubmatchIndex(reply); at != nil && at[0] <= longestPreamble {
			name := string(p.call.ExpandString(nil, "$1$2", reply, at))
			if slices.ContainsFunc(tools, func(t llm.Tool) bool { return t.Name == name }) {
				return writtenOut
			}
		}
	}
	// A command in a block after "I'll run:" is still only an announcement.
	prose, _, _ := strings.Cut(reply, "```")
	if len(prose) > longestAnnouncement || prose != reply && !strings.HasSuffix(reply, "```") {
		return nil
	}
	sentences := p.sentence.Split(strings.TrimSpace(prose), -1)
	if last := sentences[len(sentences)-1]; p.intent.MatchString(last) && !p.offer.MatchString(last) {
		return announced
	}
	return nil
}
