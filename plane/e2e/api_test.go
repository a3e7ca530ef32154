package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// ok returns a call's response, which the test can't go on without.
func ok[T any](response T, err error) T {
	if err != nil {
		panic(err)
	}
	return response
}

func code[T any](_ T, err error) codes.Code { return status.Code(err) }

func TestTheAPIDescribesItselfPagesAndGivesRealCodes(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	ctx, agents := t.Context(), squadv1.NewAgentServiceClient(p.Conn)
	if got := ok(grpc_health_v1.NewHealthClient(p.Conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "squad.v1.TurnService"})); got.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("health: %v", got)
	}
	mirror := ok(grpc_reflection_v1.NewServerReflectionClient(p.Conn).ServerReflectionInfo(ctx))
	planetest.Must(t, mirror.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}))
	planetest.Contains(t, ok(mirror.Recv()).String(), "squad.v1.AgentService", "squad.v1.ShellService")
	planetest.Must(t, mirror.CloseSend())
	planetest.Contains(t, ok(squadv1.NewModelServiceClient(p.Conn).ListModels(ctx, &squadv1.ListModelsRequest{})).String(), "scripted")

	var made, listed []string
	for i := range 7 {
		made = append(made, ok(agents.CreateAgent(ctx, &squadv1.CreateAgentRequest{Name: fmt.Sprint("a", i)})).GetAgent().GetName())
	}
	for token, more := "", true; more; more = token != "" {
		page := ok(agents.ListAgents(ctx, &squadv1.ListAgentsRequest{PageSize: 3, PageToken: token}))
		for _, a := range page.GetAgents() {
			listed = append(listed, a.GetName())
		}
		token = page.GetNextPageToken()
	}
	if !slices.Equal(listed, made) {
		t.Errorf("listed %v", listed)
	}

	turns := squadv1.NewTurnServiceClient(p.Conn)
	for i, c := range []struct{ got, want codes.Code }{
		{code(agents.CreateAgent(ctx, &squadv1.CreateAgentRequest{Name: "a1"})), codes.AlreadyExists},
		{code(agents.CreateAgent(ctx, &squadv1.CreateAgentRequest{Name: "1"})), codes.InvalidArgument},
		{code(turns.SendMessage(ctx, &squadv1.SendMessageRequest{Agent: "nobody", Text: "hi"})), codes.NotFound},
		{code(turns.SendMessage(ctx, &squadv1.SendMessageRequest{Agent: "a1", Text: strings.Repeat("x", 2<<20)})), codes.InvalidArgument},
		{code(squadv1.NewApprovalServiceClient(p.Conn).Approve(ctx, &squadv1.ApproveRequest{Id: "1aa"})), codes.NotFound},
	} {
		if c.got != c.want {
			t.Errorf("call %d: %v, want %v", i, c.got, c.want)
		}
	}

	cursor := ok(ok(agents.WatchAgents(ctx, &squadv1.WatchAgentsRequest{})).Recv()).GetCursor()
	p.Squad("do", "a3", "/limit", "1")
	changes := ok(ok(agents.WatchAgents(ctx, &squadv1.WatchAgentsRequest{Cursor: cursor})).Recv())
	if changes.GetRestart() || len(changes.GetAgents()) != 1 || changes.GetAgents()[0].GetLimitMicros() != 1e6 {
		t.Errorf("since the cursor: %v", changes)
	}
}

func TestAConversationIsWatchedWithNoGapOrRepeat(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, fakemodel.Sequence(fakemodel.Response{Text: "one two three", Chunk: 4}), planetest.NoDocker)
	p.Squad("new", "scout")
	p.Configure("models.scripted.context_tokens = 10_000_000\ndefault_limit_usd = inf")
	ctx, conversations := t.Context(), squadv1.NewConversationServiceClient(p.Conn)
	// This one is never read, and delays nobody.
	ok(conversations.WatchConversation(ctx, &squadv1.WatchConversationRequest{}))

	var cursor *squadv1.Cursor
	for round := range 6 {
		stream := ok(conversations.WatchConversation(ctx, &squadv1.WatchConversationRequest{Cursor: cursor, Tail: 100}))
		p.Begin(strings.NewReader(strings.Repeat("y", 1<<20*(round/5))+strings.Repeat("x", 1-round/5)), "wake", "-").Wait()
		// Leaving before the turn's last entry makes the next stream pick it up.
		for want := uint64(3*round + 2); cursor.GetSeq() < want; {
			event := ok(stream.Recv())
			if event.GetRestart() != nil && cursor != nil {
				t.Fatal("a good cursor was not honoured")
			} else if event.GetRestart() != nil {
				cursor = event.GetRestart()
			}
			if e := event.GetEntry(); e != nil {
				if cursor.Seq++; e.GetSeq() != cursor.GetSeq() {
					t.Fatalf("got entry %d, want %d", e.GetSeq(), cursor.GetSeq())
				}
			}
		}
		if round == 2 {
			p.Restart(syscall.SIGKILL)
		}
	}

	stream := ok(conversations.WatchConversation(ctx, &squadv1.WatchConversationRequest{Cursor: cursor}))
	p.Squad("do", "/clear")
	for ok(stream.Recv()).GetRestart() == nil {
		continue
	}
	planetest.Lacks(t, p.Squad("transcript")+p.Squad("logs", "--no-follow"), "one two three")
}

func TestCommandsAreLoggedAndAsksWidenNothing(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	p.Squad("new", "scout")
	planetest.Contains(t, p.Squad("do", "/help"), "/limit [amount|off]", "/model", "/history")
	planetest.Contains(t, p.Squad("do", "/tools", "write", "Confirm"), "write is now confirm")
	p.Squad("do", "/exec", "off")
	planetest.Contains(t, p.Squad("transcript"), "/exec off", "bash is off")
	if n := len(p.Model.Requests()); n > 0 {
		t.Errorf("commands woke the model %d times", n)
	}
	planetest.Contains(t, p.Squad("wake", "call console_status {}"), "time", "of $5.00", "write (confirm)")
	if slices.Contains(p.LastRequest().Tools, "bash") {
		t.Error("bash is still offered")
	}
	planetest.Contains(t, p.Squad("do", "/info"), "context", "cache hits", "/home/agent/workspace", p.State)
	words := ok(squadv1.NewCommandServiceClient(p.Conn).CompleteCommand(t.Context(), &squadv1.CompleteCommandRequest{Line: "/tools bash "}))
	planetest.Contains(t, words.String(), "supervised")

	ask := func(line string) string { return p.Squad("wake", `call console_command {"command":"`+line+`"}`) }
	refused := p.Try("wake", `call console_command {"command":"/limit 50"}`)
	planetest.Contains(t, refused.Stdout, "Refused")
	planetest.Contains(t, refused.Stderr, "type: /limit 50")
	planetest.Contains(t, ask("/exec on"), "Refused")
	answer := ask("/limit 2")
	planetest.Lacks(t, answer, "$2.00", "Refused")
	planetest.Contains(t, p.Squad("transcript"), "‹ask› /limit 50", "type: /limit 50", "of $2.00")
}
