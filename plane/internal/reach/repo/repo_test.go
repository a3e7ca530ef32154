package repo

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func TestAddressesAsPeoplePasteThem(t *testing.T) {
	const widget = "acme/widget https://github.com/acme/widget.git GITHUB_TOKEN https://api.github.com/repos/acme/widget"
	for typed, want := range map[string]string{
		"acme/widget": widget, "github.com/acme/widget/": widget, "git@github.com:acme/widget.git": widget,
		"https://www.GitHub.com/acme/widget/tree/main?tab=readme": widget,
		"https://my-git.test:8443/a/b/c.git":                      "my-git.test:8443/a/b/c https://my-git.test:8443/a/b/c.git GIT_TOKEN_MY__GIT_TEST_8443 https://my-git.test:8443/api/v3/repos/a/b/c",
		"widget":                                                  "not a repository", "ssh://git@a.test/b": "not a repository",
	} {
		r, err := compile("scout", typed, &squadv1.RepoSettings{})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintln(r.Name, r.URL, r.Key, r.endpoint("").URL(""))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: %s, want %s", typed, got, want)
		}
	}
}

func TestARestraintYieldsOnlyToAPermit(t *testing.T) {
	r := &Repos{permits: map[*permit]struct{}{}}
	r.Restrain(func(string) string { return "not now" })
	repo := &Repo{Name: "acme/widget", Branches: []string{"scout/*"}}
	passes := func(agent, commit, branch string) bool {
		return r.objection(agent, repo, &push{}, update{commit, "refs/heads/" + branch}) == ""
	}
	done := r.Permit("scout", repo, "scout/a", "1")
	if !passes("scout", "1", "scout/a") || passes("scout", "2", "scout/a") || passes("scout", "1", "scout/b") || passes("other", "1", "scout/a") {
		t.Error("the permit is not for exactly its agent, branch and commit")
	}
	if done(); passes("scout", "1", "scout/a") {
		t.Error("the permit outlived its call")
	}
}

func TestRestraintsAddUp(t *testing.T) {
	r := &Repos{}
	for _, restrained := range []string{"worker", "scout"} {
		r.Restrain(func(agent string) string { return map[string]string{restrained: "not " + agent}[agent] })
	}
	if got := r.restraint("worker") + ", " + r.restraint("scout") + r.restraint("other"); got != "not worker, not scout" {
		t.Error(got)
	}
}

func FuzzReadPush(f *testing.F) {
	packet := func(s string) string { return fmt.Sprintf("%04x%s", len(s)+4, s) }
	ids := strings.Repeat("0", 40) + " " + strings.Repeat("a", 40)
	f.Add(flush)
	f.Add(packet("shallow "+ids[41:]) + packet(ids+" refs/heads/a\x00 report-status") + packet(ids+" refs/heads/b\n") + flush + "PACK")
	f.Add(packet("push-cert\x00report-status") + packet("pusher x\n") + packet(ids+" refs/heads/a\n") + flush)
	f.Add("0001" + packet(ids+" refs/heads/a"))
	f.Fuzz(func(t *testing.T, body string) {
		in := bytes.NewBufferString(body)
		p, err := readPush(in)
		if err != nil {
			return
		}
		if p.raw.String()+in.String() != body || !strings.HasSuffix(p.raw.String(), flush) {
			t.Fatalf("%q would not go on as it came", body)
		}
		if report := p.report(func(update) string { return "no" }); !p.has("side-band-64k") && bytes.Count(report, []byte(" no\n")) < len(p.updates) {
			t.Fatalf("the report %q leaves a ref out", report)
		}
	})
}
