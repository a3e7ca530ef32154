package client

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/proto/dial"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

var errGone = status.Error(codes.Unavailable, "going away")

// flaky breaks every stream after one step.
type flaky struct {
	pb.UnimplementedTurnServiceServer
	pb.UnimplementedFeedServiceServer
}

func (flaky) Wake(req *pb.WakeRequest, stream pb.TurnService_WakeServer) error {
	if req.GetText() == "" {
		return status.Error(codes.Unavailable, "Docker is down")
	}
	_ = stream.Send(&pb.WakeResponse{Event: &pb.WakeResponse_Receipt{Receipt: &pb.Receipt{MessageId: 7}}})
	return errGone
}

func (flaky) WatchTurn(req *pb.WatchTurnRequest, stream pb.TurnService_WatchTurnServer) error {
	e := &pb.Entry{Seq: req.GetAfter() + 1}
	if e.Seq == 3 {
		e.Body = &pb.Entry_End{End: &pb.TurnEnd{Answer: fmt.Sprint("to ", req.GetReceipt().GetMessageId())}}
	}
	_ = stream.Send(&pb.WatchTurnResponse{Event: &pb.WatchTurnResponse_Entry{Entry: e}})
	return errGone
}

func (flaky) WatchFeed(req *pb.WatchFeedRequest, stream pb.FeedService_WatchFeedServer) error {
	switch {
	case req.After == nil:
		return errGone
	case req.GetAfter() == 3:
		return nil
	}
	_ = stream.Send(&pb.WatchFeedResponse{Lines: []*pb.FeedLine{{Seq: req.GetAfter() + 1}}})
	return errGone
}

func connect(t *testing.T) (*Client, *grpc.Server) {
	t.Helper()
	// A test's own temporary folder can be too deep for a socket.
	dir, err := os.MkdirTemp("", "squad")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket, err := net.Listen("unix", filepath.Join(dir, dial.SocketName))
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterTurnServiceServer(server, flaky{})
	pb.RegisterFeedServiceServer(server, flaky{})
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(server.Stop)
	c, err := New(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c, server
}

type recorder struct {
	seqs []uint64
	lost int
}

func (r *recorder) Event(e *pb.WakeResponse) { r.seqs = append(r.seqs, e.GetEntry().GetSeq()) }
func (r *recorder) Lost()                    { r.lost++ }

func TestTurnResumesWhereItBroke(t *testing.T) {
	c, _ := connect(t)
	var r recorder
	end, err := c.TakeTurn(t.Context(), &pb.WakeRequest{Text: "hi"}, &r)
	if err != nil || end.GetAnswer() != "to 7" || fmt.Sprint(r.seqs) != "[0 1 2 3]" || r.lost == 0 {
		t.Errorf("got %v, %v after %+v", end, err, r)
	}
}

func TestFeedResumesWhereItBroke(t *testing.T) {
	c, _ := connect(t)
	var r recorder
	err := c.FollowFeed(t.Context(), &pb.WatchFeedRequest{Tail: 1, Follow: true}, func(lines []*pb.FeedLine) {
		r.seqs = append(r.seqs, lines[0].GetSeq())
	}, r.Lost)
	if err != nil || fmt.Sprint(r.seqs) != "[1 2 3]" {
		t.Errorf("got %v after %+v", err, r)
	}
}

func TestExplainTellsARefusalFromAPlaneThatIsDown(t *testing.T) {
	c, server := connect(t)
	_, err := c.TakeTurn(t.Context(), &pb.WakeRequest{}, new(recorder))
	if got := c.Explain(err); got != "Docker is down" {
		t.Errorf("with a plane: %s", got)
	}
	server.Stop()
	_, err = c.GetStatus(t.Context(), &pb.GetStatusRequest{})
	if got := c.Explain(err); !strings.Contains(got, c.StateDir+"; start one with: squad connect") {
		t.Errorf("without a plane: %s", got)
	}
}
