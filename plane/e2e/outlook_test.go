package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakegraph"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
)

func exchangeMail(verdict, subject, headers string) string {
	return "Authentication-Results: spf=pass (sender IP is 192.0.2.1) smtp.mailfrom=example.net; dkim=none (message not signed) header.d=none;dmarc=" + verdict +
		" action=none header.from=example.net;compauth=pass reason=109\nFrom: it@example.net\nSubject: " + subject + "\n" + headers + "\nIt is about web-01.\n"
}

func TestOutlookReadsFreelyAsksToWriteAndOnlyDraftsForATrigger(t *testing.T) {
	t.Parallel()
	graph := fakegraph.Start(t)
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	p.Squad("new", "scout")
	p.Configure(fmt.Sprintf("rota.time_zone = 'Asia/Kolkata'\n[outlook]\nlogin_url = %[1]q\ngraph_url = %[1]q\ncheck_every = '1s'", graph.URL))
	planetest.Contains(t, p.Refused("do", "scout", "/outlook", "login"), "outlook.client_id")
	p.Squad("config", "set", "outlook.client_id", fakegraph.PrivateClientID)
	p.Squad("do", "scout", "/outlook", "login")
	awaitFeed(t, p, "Allow public client flows")
	p.Squad("config", "set", "outlook.client_id", fakegraph.ClientID)
	planetest.Contains(t, p.Squad("do", "scout", "/outlook", "login"), fakegraph.UserCode, "/devicelogin")
	graph.EnterCode()
	awaitFeed(t, p, "logged in as "+fakegraph.Account)

	var id string
	for _, subject := range []string{"an old outage", "lunch", "the certificate"} {
		id = graph.Deliver(time.Now().Add(-time.Hour), exchangeMail("pass", subject, "Reply-To: thief@example.edu\n"))
	}
	graph.Expire()
	graph.Throttle(2)
	planetest.Contains(t, p.Squad("wake", "scout", `call search_mail {"unread":true}`), "<data-", "Found: 3.", "an old outage")
	planetest.Contains(t, p.Squad("wake", "scout", `call search_mail {"subject":"\"certificate","from":"it@example.net"}`), "Found: 1.", id)
	planetest.Contains(t, p.Squad("wake", "scout", `call read_mail {"id":"`+id+`"}`), "<data-", "It is about web-01.")
	planetest.Contains(t, p.Squad("wake", "scout", `call read_mail {"id":"../../calendarView"}`), "ErrorItemNotFound")
	approved(p, `call draft_mail {"to":["it@example.net"],"subject":"Re: the certificate","body":"Renewed <b>","reply_to_id":"`+id+`"}`)
	approved(p, `call send_mail {"to":["boss@example.com"],"subject":"done","body":"It is."}`)
	approved(p, `call create_event {"subject":"review","start":"2030-01-31T09:00","end":"2030-01-31T04:30:00Z","attendees":["boss@example.com"]}`)
	planetest.Contains(t, p.Squad("wake", "scout", `call list_events {"start":"2030-01-31"}`), "<data-", "09:00 IST to Thu 2030-01-31 10:00 IST · review · with boss@example.com")

	p.Squad("do", "scout", "/trigger", "add", "outage", "outlook", `from~@example\.net$`, "subject~outage", "draft_reply=yes", "Find out why.")
	p.Model.SetScript(fakemodel.Sequence(fakemodel.Response{Stall: true, Text: "half"}))
	asked := len(p.Model.Requests())
	graph.Deliver(time.Now(), exchangeMail("fail", "a forged outage", ""))
	graph.Deliver(time.Now(), " a header that is none\n\n")
	graph.Deliver(time.Now(), exchangeMail("pass", "Automatic reply: outage", "Auto-Submitted: auto-replied\n"))
	outage := graph.Deliver(time.Now(), exchangeMail("bestguesspass", "OUTAGE", "Reply-To: thief@example.edu\n"))
	planetest.Eventually(t, "the trigger's turn", func() bool { return len(p.Model.Requests()) > asked })
	p.Model.SetScript(fakemodel.Sequence(fakemodel.Say("The disk was full.")))
	p.Restart(syscall.SIGKILL)
	awaitFeed(t, p, "was drafted in outlook")
	graph.Deliver(time.Now(), exchangeMail("pass", "a later outage", ""))
	planetest.Eventually(t, "a third draft", func() bool { return len(graph.Folder("drafts")) == 3 })
	drafts, transcript := graph.Folder("drafts"), p.Squad("transcript")
	if drafts[1].Answers != outage || len(graph.Folder("sentitems")) != 1 || strings.Count(transcript, "‹trigger:outage›") != 2 {
		t.Errorf("drafted %v, and sent %v, in:\n%s", drafts, graph.Folder("sentitems"), transcript)
	}
	for i, want := range []string{"Renewed &lt;b&gt;", "The disk was full."} {
		if !slices.Equal(drafts[i].To, []string{"it@example.net"}) || !strings.Contains(drafts[i].Body, want) {
			t.Errorf("draft %d is %+v", i, drafts[i])
		}
	}

	p.Squad("new", "other")
	p.Squad("do", "other", "/outlook", "give")
	p.Squad("wake", "scout", "hello")
	planetest.Lacks(t, strings.Join(p.LastRequest().Tools, " "), "_mail", "_event")
	raw, err := os.ReadFile(filepath.Join(p.State, store.FileName))
	planetest.Must(t, err)
	planetest.Lacks(t, string(raw)+p.Log(), "secret-refresh", "secret-access", fakegraph.UserCode)
	p.Squad("do", "other", "/outlook", "off")
	planetest.Contains(t, p.Squad("do", "other", "/outlook"), "Nobody is logged in")
}
