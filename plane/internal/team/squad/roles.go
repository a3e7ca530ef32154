package squad

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	defaultWorkers, mostWorkers = 4, 32
	maxCommand                  = 8 << 10
	maxPrompt                   = 32 << 10

	leadRole, defaultRole = "orchestrator", "builder"
)

// prompts has the rules of a squad in its top folder, and the built-in roles in roles/.
//
//go:embed prompts
var prompts embed.FS

// workerTools is all that a worker can have. The rest would speak to people or other agents, act on
// the operator's accounts, or start turns that its orchestrator did not ask for.
var workerTools = []string{
	"bash", "read", "write", "edit", "ls", "grep", "run_python_sandboxed", "run_sql_sandboxed",
	"fetch_url", "web_search", "console_status", requestName, askName,
}

func prompt(path string) string {
	written, _ := prompts.ReadFile("prompts/" + path + ".md") // a role of the operator's has none
	return strings.TrimSpace(string(written))
}

func rolePrompt(s *squadv1.Settings, role string) string {
	return cmp.Or(strings.TrimSpace(s.GetRoles()[role].GetPrompt()), prompt("roles/"+role))
}

// workerRoles names the roles that a worker can be given.
func workerRoles(s *squadv1.Settings) []string {
	builtIn := []string{defaultRole, "reviewer", "tester"}
	return append(builtIn, slices.DeleteFunc(slices.Sorted(maps.Keys(s.GetRoles())), func(role string) bool {
		return role == leadRole || slices.Contains(builtIn, role)
	})...)
}

// settings returns the plane's squad settings, overridden by the orchestrator's own.
func (m *manager) settings(lead string) *squadv1.SquadSettings {
	now, s := m.Settings.Current(), &squadv1.SquadSettings{MaxWorkers: new(int64(defaultWorkers))}
	proto.Merge(s, now.GetSquad())
	proto.Merge(s, now.GetAgents()[lead].GetSquad())
	s.Setup, s.Check = new(script(s.GetSetup())), new(script(s.GetCheck()))
	return s
}

// script drops the carriage returns of a command saved on Windows, which bash would take for words.
func script(command string) string {
	return strings.TrimSpace(strings.ReplaceAll(command, "\r\n", "\n"))
}

func check(next *squadv1.Settings) error {
	err := checkSquad("squad", next.GetSquad())
	for name, own := range next.GetAgents() {
		err = cmp.Or(err, checkSquad("agents."+name+".squad", own.GetSquad()))
	}
	for name, role := range next.GetRoles() {
		if bad := checkRole(next, name, role); bad != nil {
			return fmt.Errorf("roles.%.40s: %w", name, bad)
		}
	}
	return err
}

func checkSquad(key string, s *squadv1.SquadSettings) error {
	switch {
	case s == nil:
	case s.MaxWorkers != nil && (s.GetMaxWorkers() < 1 || s.GetMaxWorkers() > mostWorkers):
		return fmt.Errorf("%s.max_workers: give a number from 1 to %d", key, mostWorkers)
	case max(len(s.GetSetup()), len(s.GetCheck())) > maxCommand || strings.ContainsRune(s.GetSetup()+s.GetCheck(), 0):
		return fmt.Errorf("%s: setup and check are each at most 8 KiB of text; put a longer one in a script in the repository", key)
	}
	return nil
}

func checkRole(next *squadv1.Settings, name string, role *squadv1.RoleSettings) error {
	switch {
	case !regexp.MustCompile(`^[a-z][a-z0-9_-]{0,31}$`).MatchString(name):
		return errors.New("a role's name is up to 32 lower-case letters, digits and hyphens, like builder")
	case rolePrompt(next, name) == "":
		return errors.New("it is not built in (builder, reviewer, tester, orchestrator), so set its prompt first")
	case len(role.GetPrompt()) > maxPrompt:
		return errors.New("its prompt can have 32 KiB")
	case name == leadRole && role.GetModel() != "":
		return errors.New("an orchestrator keeps its own model; change that with /model")
	}
	return nil
}

// floor makes a worker's tools at least as strict as its orchestrator's, and each member's as its
// role's.
func (m *manager) floor(name string, t *tool.Tool) policy.Level {
	lead := m.leadOf(name)
	if lead == "" {
		return policy.Autonomous
	}
	role, least := leadRole, policy.Autonomous
	if name != lead {
		workers := m.Agents.Get(lead).GetSquad().GetWorkers()
		i := slices.IndexFunc(workers, func(w *squadv1.Worker) bool { return w.GetAgent() == name })
		if i < 0 || !slices.Contains(workerTools, t.Name) {
			return policy.Off
		}
		role, least = workers[i].GetRole(), m.Gate.OwnLevel(lead, t)
	}
	if set, ok := m.Settings.Current().GetRoles()[role].GetTools()[t.Name]; ok {
		level, _ := policy.ParseLevel(set) // checked when it was set
		return max(least, level)
	}
	return least
}

// section is a member's part of the system prompt. It changes only with the round or the settings.
func (m *manager) section(tx *store.Tx, name string) (string, error) {
	lead := m.leadOf(name)
	if lead == "" {
		return "", nil
	}
	s, err := load(tx, lead)
	if err != nil {
		return "", err
	}
	now, own := m.Settings.Current(), m.settings(lead)
	checked := "The operator has set no check, so name one in `check`: the command that builds and tests the whole project. The operator sees it."
	if own.GetCheck() != "" {
		checked = "The operator's check is: " + own.GetCheck()
	}
	rules, role, branch := "orchestrator", leadRole, s.Round.Branch
	if name != lead {
		w, err := s.find(name)
		if err != nil {
			return "", err
		}
		rules, role, branch, checked = "worker", w.Role, w.branch(), ""
		if own.GetCheck() != "" {
			checked = " The combined work must pass: " + own.GetCheck()
		}
	}
	ending := fmt.Sprintf("pushes the branch and opens the pull request into %s, or updates the one that is open. Nothing else can push or open one, whatever was said of repositories above", s.Base)
	if s.Repo == "" {
		ending = "marks the branch as ready for the operator's `squad pull`. This is a local folder, so there is no host to push to"
	}
	var roles strings.Builder
	for _, role := range workerRoles(now) {
		first, _, _ := strings.Cut(rolePrompt(now, role), "\n")
		fmt.Fprintf(&roles, "\n- %s: %s", role, first)
	}
	return strings.NewReplacer(
		"{lead}", lead, "{dir}", s.path(), "{branch}", branch, "{round}", fmt.Sprint(s.Round.Number), "{cap}", fmt.Sprint(own.GetMaxWorkers()),
		"{check}", checked, "{ending}", ending, "{roles}", roles.String(), "{role}", role, "{advice}", rolePrompt(now, role),
	).Replace(prompt(rules)), nil
}
