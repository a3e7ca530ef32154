package repo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/reach/grant"
)

const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"

	// maxCommands bounds the list of refs that opens a push: about 30,000 of them.
	maxCommands = 4 << 20
	maxPacket   = 65520
	flush       = "0000"
)

// push is what comes before the pack in a request to git-receive-pack (gitprotocol-pack).
type push struct {
	updates      []update
	capabilities []string
	signed       bool
	// raw is all that was read.
	raw bytes.Buffer
}

type update struct{ commit, ref string }

// readPush reads up to the first flush packet and no further.
func readPush(body io.Reader) (*push, error) {
	p := &push{}
	body = io.TeeReader(body, &p.raw)
	for {
		line, err := readPacket(body)
		if err != nil || line == nil {
			return p, err
		}
		if p.raw.Len() > maxCommands {
			return p, errors.New("its list of refs is over 4 MiB; push fewer at once")
		}
		command, capabilities, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), "\x00")
		if len(p.capabilities) < 256 {
			p.capabilities = append(p.capabilities, strings.Fields(capabilities)...)
		} else if capabilities != "" {
			return p, errors.New("it names too many capabilities")
		}
		switch words := strings.SplitN(command, " ", 3); {
		case len(words) == 3 && isObject(words[0]) && isObject(words[1]):
			p.updates = append(p.updates, update{commit: words[1], ref: words[2]})
		case len(words) == 2 && words[0] == "shallow" && isObject(words[1]):
		case command == "push-cert":
			p.signed = true
		case !p.signed:
			return p, errors.New("it has a line that is not a ref update")
		}
	}
}

// readPacket returns nil for a flush packet.
func readPacket(r io.Reader) ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil || string(head[:]) == flush {
		return nil, err
	}
	size, err := strconv.ParseUint(string(head[:]), 16, 16)
	if err != nil || size <= 4 || size > maxPacket {
		return nil, errors.New("it is not in git's packet format")
	}
	line := make([]byte, size-4)
	_, err = io.ReadFull(r, line)
	return line, err
}

func isObject(id string) bool {
	return (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
}

func (p *push) has(capability string) bool { return slices.Contains(p.capabilities, capability) }

// objection says why an update may not be made, or is "".
func (r *Repos) objection(agent string, repo *Repo, p *push, u update) string {
	branch, isBranch := strings.CutPrefix(u.ref, "refs/heads/")
	switch {
	case p.signed:
		return "squad does not pass signed pushes"
	case p.has("push-options"):
		return "squad does not pass push options, which can ask a host to merge"
	case isBranch && r.permitted(agent, repo, branch, u.commit):
		return ""
	case !isBranch:
		return "squad passes branches only"
	}
	return r.branchObjection(agent, repo, branch)
}

func (r *Repos) branchObjection(agent string, repo *Repo, branch string) string {
	switch why := r.restraint(agent); {
	case why != "":
		return why
	case len(repo.Branches) == 0:
		return agent + " may only read this repository"
	case !repo.Owns(branch):
		return fmt.Sprintf("%s may push only %s", agent, strings.Join(repo.Branches, " "))
	}
	return ""
}

// servePush passes a push on whole, or refuses it whole.
func (r *Repos) servePush(agent string, repo *Repo, req *http.Request) (*http.Response, error) {
	if req.Body == nil || len(req.Header.Values("Content-Encoding")) > 0 {
		return nil, grant.Refuse(repoRule, "a push must have a body that is not compressed")
	}
	p, err := readPush(req.Body)
	if err != nil {
		return nil, grant.Refuse(repoRule, "the push cannot be read: %v", err)
	}
	refused := slices.IndexFunc(p.updates, func(u update) bool { return r.objection(agent, repo, p, u) != "" })
	if refused < 0 && !p.signed {
		req.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(&p.raw, req.Body), req.Body}
		return r.gitSender(repo)(req)
	}
	if refused < 0 || !p.has("report-status") && !p.has("report-status-v2") {
		return nil, grant.Refuse(branchRule, "%s %s", agent, repo.summary())
	}
	r.Grants.Report(agent, fmt.Sprintf("denied push %s %s — %s", repo.Name, text.Line(p.updates[refused].ref, 200), branchRule))
	// Git reads the report only once it has sent the whole pack.
	if _, err := io.Copy(io.Discard, req.Body); err != nil {
		return nil, err
	}
	report := p.report(func(u update) string { return r.objection(agent, repo, p, u) })
	return &http.Response{
		StatusCode: http.StatusOK, Request: req, ContentLength: int64(len(report)), Body: io.NopCloser(bytes.NewReader(report)),
		Header: http.Header{"Content-Type": {"application/x-" + receivePack + "-result"}, grant.ReasonHeader: {string(branchRule)}},
	}, req.Body.Close()
}

// report refuses every ref, in the form that git shows as "remote rejected".
func (p *push) report(objection func(update) string) []byte {
	packet := func(to []byte, data string) []byte { return fmt.Appendf(to, "%04x%s", len(data)+4, data) }
	report := packet(nil, "unpack ok\n")
	for _, u := range p.updates {
		why := cmp.Or(objection(u), "another ref of this push was refused")
		report = packet(report, fmt.Sprintf("ng %s %s\n", text.Head(u.ref, 4096), text.Line(why, 300)))
	}
	if report = append(report, flush...); !p.has("side-band-64k") {
		return report
	}
	var banded []byte
	for chunk := range slices.Chunk(report, maxPacket-5) {
		banded = packet(banded, "\x01"+string(chunk))
	}
	return append(banded, flush...)
}
