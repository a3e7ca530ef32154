package soak

import (
	"regexp"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/planetest"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// audit holds the plane's logs and meter against the ledger. Nothing else is running by now.
func (r *run) audit() {
	l := r.ledger
	for _, m := range r.members {
		for mark := range strings.FieldsSeq(r.p.Sh(m.name, "cat ~/deeds")) {
			l.ran(mark, m.habit == carded)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range r.members {
		ticks := 0
		for _, log := range r.conversations(m.name) {
			ticks += r.auditLog(m.name, log)
		}
		if l.counts["events: ticks of a schedule"] += ticks; ticks > int(time.Since(l.tickers[m.name])/tick) {
			r.t.Errorf("event repeated: %s had %d ticks in %s", m.name, ticks, time.Since(l.tickers[m.name]))
		}
		r.auditSpend(m.name)
	}
	for _, log := range r.conversations(lead) {
		r.auditLog(lead, log)
	}
	r.auditSpend(lead)
	for mark, e := range l.events {
		switch {
		case e.logged > 1:
			r.t.Errorf("event repeated: %s: %+v", mark, *e)
		case e.accepted && (e.logged == 0 || !e.heard):
			r.t.Errorf("event lost: %s: %+v", mark, *e)
		case e.accepted:
			l.counts["events: "+e.kind+" accepted"]++
		}
	}
	for mark, c := range l.calls {
		switch {
		case c.runs > 1 || c.started > 1:
			r.t.Errorf("run twice: %s: %+v", mark, *c)
		case c.runs > c.started:
			r.t.Errorf("run with no record: %s: %+v", mark, *c)
		case c.needsYes && !c.offered:
			r.t.Errorf("run with no yes: %s: %+v", mark, *c)
		case c.yeses > 1 || c.yeses == 1 && c.ended == 0:
			r.t.Errorf("yes lost or counted twice: %s: %+v", mark, *c)
		}
		l.counts["calls: seen to run"] += c.runs
		l.counts["cards: approved"] += c.yeses
	}
}

func (r *run) auditSpend(agent string) {
	if spent, billed := r.p.Agent(agent).GetSpentMicros(), r.ledger.billed[agent]; spent < billed && r.ledger.days() == 1 {
		r.t.Errorf("spend missed: %s was billed %d micro-dollars, and the meter has %d", agent, billed, spent)
	}
}

func (r *run) conversations(agent string) (logs [][]*squadv1.Entry) {
	client := squadv1.NewConversationServiceClient(r.p.Conn)
	for req := (&squadv1.ListConversationsRequest{Agent: agent}); ; {
		list, err := client.ListConversations(r.t.Context(), req)
		planetest.Must(r.t, err)
		for _, c := range list.GetConversations() {
			var log []*squadv1.Entry
			for more := true; more; {
				resp, err := client.ListEntries(r.t.Context(), &squadv1.ListEntriesRequest{Agent: agent, Conversation: c.GetId(), After: uint64(len(log))})
				planetest.Must(r.t, err)
				log, more = append(log, resp.GetEntries()...), resp.GetMore()
			}
			logs = append(logs, log)
		}
		if req.PageToken = list.GetNextPageToken(); req.GetPageToken() == "" {
			return logs
		}
	}
}

// auditLog reads one conversation into the ledger, and returns how many ticks it has.
func (r *run) auditLog(agent string, log []*squadv1.Entry) (ticks int) {
	l := r.ledger
	open, asked := map[uint64]bool{}, map[string]string{}
	for i, e := range log {
		switch body := e.GetBody().(type) {
		case *squadv1.Entry_Message:
			open[e.GetTurn()] = true
			if event := l.events[eventMark.FindString(body.Message.GetText())]; event != nil && event.agent == agent {
				event.logged++
			} else if body.Message.GetText() == "tick" {
				ticks++
			}
		case *squadv1.Entry_Reply:
			for _, c := range body.Reply.GetCalls() {
				asked[c.GetId()] = callMark.FindString(c.GetArguments())
			}
		case *squadv1.Entry_Call:
			if c := l.calls[asked[body.Call.GetId()]]; c != nil {
				c.started++
			}
		case *squadv1.Entry_Result:
			if body.Result.GetOutcome() == squadv1.CallOutcome_CALL_OUTCOME_OK && log[i-1].GetNotice() != nil {
				l.counts["calls: results collected after a kill"]++
			}
			r.auditResult(asked[body.Result.GetCallId()], body.Result)
			delete(asked, body.Result.GetCallId())
		case *squadv1.Entry_Summary:
			l.counts["conversations condensed"]++
		case *squadv1.Entry_Notice:
			if body.Notice.GetKind() == squadv1.NoticeKind_NOTICE_KIND_PAUSED {
				l.counts["pauses at a ceiling"]++
			}
		case *squadv1.Entry_End:
			delete(open, e.GetTurn())
			l.counts[kind("turns", body.End.GetOutcome().String(), body.End.GetReason())]++
		}
	}
	if len(open)+len(asked) > 0 {
		r.t.Errorf("left open: %s has turns %v with no end, and calls %v with no result", agent, open, asked)
	}
	return ticks
}

// auditResult checks that what the model was told of a call is what happened.
func (r *run) auditResult(mark string, result *squadv1.Result) {
	c, said := r.ledger.calls[mark], result.GetText()
	if c == nil {
		if result.GetOutcome() != squadv1.CallOutcome_CALL_OUTCOME_OK {
			r.ledger.counts[kind("squad: "+result.GetTool(), result.GetOutcome().String(), said)]++
		}
		return
	}
	c.ended++
	switch result.GetOutcome() {
	case squadv1.CallOutcome_CALL_OUTCOME_OK:
		if c.runs == 0 || !strings.HasSuffix(strings.TrimSpace(said), "done "+mark) {
			r.t.Errorf("false result: %s ran %d times, and gave %q", mark, c.runs, said)
		}
		said = ""
	case squadv1.CallOutcome_CALL_OUTCOME_NOT_RUN, squadv1.CallOutcome_CALL_OUTCOME_FAILED:
		if c.runs > 0 && !strings.Contains(said, "exit ") {
			r.t.Errorf("false result: %s ran, and gave %q", mark, said)
		}
	}
	r.ledger.counts[kind("results", result.GetOutcome().String(), said)]++
}

var particulars = regexp.MustCompile(`\S*\d\S*`)

// kind words an outcome without what differs from one case to the next.
func kind(of, outcome, said string) string {
	_, outcome, _ = strings.Cut(strings.ToLower(outcome), "_outcome_")
	return strings.TrimSuffix(of+": "+outcome+": "+text.Line(particulars.ReplaceAllString(said, "…"), 140), ": ")
}
