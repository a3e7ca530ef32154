package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// completeWord starts the line with which a shell asks for completions: the words typed so far
// follow, the last of them unfinished.
const completeWord = "__complete"

// scripts get their completions by running squad, so they never go out of date. If it offers none, they
// complete file names.
var scripts = map[string]string{
	"bash": `_squad() {
  local words word line=${COMP_LINE:0:COMP_POINT}
  read -r -a words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  COMPREPLY=()
  while IFS= read -r word; do
    COMPREPLY+=("$word")
  done < <("$1" __complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _squad squad
`,
	"zsh": `#compdef squad
_squad() {
  local -a found
  found=(${(f)"$("${(Q)words[1]}" __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _squad ]]; then _squad "$@"; else compdef _squad squad; fi
`,
	"fish": `function __squad_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    set -l found ($words[1] __complete $words[2..-1] "$last" 2>/dev/null)
    if set -q found[1]
        printf '%s\n' $found
    else
        __fish_complete_path "$last"
    end
end
complete -c squad -f -a '(__squad_complete)'
`,
}

func completionCommand() *command {
	shells := func() []string { return slices.Sorted(maps.Keys(scripts)) }
	return &command{
		name: "completion", args: "bash|zsh|fish", summary: "Print the completion script for a shell", least: 1, most: 1, offline: true,
		detail: `bash, in ~/.bashrc:                 eval "$(squad completion bash)"
zsh, in ~/.zshrc after compinit:    eval "$(squad completion zsh)"
fish, in config.fish:               squad completion fish | source`,
		run: func(s *session) error {
			script, ok := scripts[s.arg(0)]
			if !ok {
				return s.command.misuse("there is no completion for %q; %s", s.arg(0), show.Hint(s.arg(0), shells()))
			}
			s.out.print(script)
			return nil
		},
		complete: first(func(*session) []string { return shells() }),
	}
}

func printCompletions(root *command, words []string) error {
	if len(words) == 0 {
		return nil
	}
	typed, last := words[:len(words)-1], words[len(words)-1]
	l, err := parse(root, typed)
	if err != nil || slices.Contains(typed, "--") {
		return nil
	}
	return l.invoke(func(s *session) error {
		var cancel context.CancelFunc
		s.ctx, cancel = context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		for _, word := range candidates(s, last) {
			// The shell puts a candidate on the command line, perhaps unquoted.
			if strings.HasPrefix(word, last) && word == sanitize.Line(word) && !strings.ContainsAny(word, " $`\\\"';&|<>()*?") {
				s.out.print(word + "\n")
			}
		}
		return nil
	})
}

func candidates(s *session, last string) []string {
	switch c := s.command; {
	case strings.HasPrefix(last, "-"):
		return each(c.flagNames(), func(name string) string { return "--" + name })
	case c.complete != nil:
		return c.complete(s)
	default:
		return c.subNames()
	}
}

// first limits a completion to the first argument.
func first(complete func(*session) []string) func(*session) []string {
	return func(s *session) []string {
		if len(s.args) > 0 {
			return nil
		}
		return complete(s)
	}
}

// agentNames completes nothing when the plane is down.
func agentNames(s *session) []string {
	agents, _ := s.plane.Agents(s.ctx)
	return each(agents, (*pb.Agent).GetName)
}
