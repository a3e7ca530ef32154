// Package client talks to a plane: every service over one connection, errors in plain words, and
// streams that carry on when squadd restarts.
package client

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/proto/chunk"
	"github.com/squadplane/squad/proto/dial"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// Client has the methods of every service. It connects on first use.
type Client struct {
	pb.AgentServiceClient
	pb.ApprovalServiceClient
	pb.BackupServiceClient
	pb.CommandServiceClient
	pb.ConversationServiceClient
	pb.DoctorServiceClient
	pb.EmailServiceClient
	pb.FeedServiceClient
	pb.HostServiceClient
	pb.FolderServiceClient
	pb.McpServiceClient
	pb.ModelServiceClient
	pb.PlaneServiceClient
	pb.ReachServiceClient
	pb.RunbookServiceClient
	pb.ScheduleServiceClient
	pb.SecretServiceClient
	pb.ServeServiceClient
	pb.SettingsServiceClient
	pb.ShellServiceClient
	pb.SpendServiceClient
	pb.TurnServiceClient
	pb.UpkeepServiceClient

	// StateDir is the state directory on this machine, and Route the way from it to the plane.
	StateDir string
	Route    dial.Route
	conn     *grpc.ClientConn
}

// probeTime allows for a new ssh connection.
const probeTime = 20 * time.Second

// New returns a client for the plane of stateDir.
func New(stateDir string) (*Client, error) {
	route, err := dial.Find(stateDir)
	if err != nil {
		return nil, err
	}
	return By(route, stateDir)
}

// By returns a client for the plane at the end of route.
func By(route dial.Route, stateDir string) (*Client, error) {
	conn, err := route.Connect()
	if err != nil {
		return nil, err
	}
	return &Client{
		AgentServiceClient:        pb.NewAgentServiceClient(conn),
		ApprovalServiceClient:     pb.NewApprovalServiceClient(conn),
		BackupServiceClient:       pb.NewBackupServiceClient(conn),
		CommandServiceClient:      pb.NewCommandServiceClient(conn),
		ConversationServiceClient: pb.NewConversationServiceClient(conn),
		DoctorServiceClient:       pb.NewDoctorServiceClient(conn),
		EmailServiceClient:        pb.NewEmailServiceClient(conn),
		FeedServiceClient:         pb.NewFeedServiceClient(conn),
		HostServiceClient:         pb.NewHostServiceClient(conn),
		FolderServiceClient:       pb.NewFolderServiceClient(conn),
		McpServiceClient:          pb.NewMcpServiceClient(conn),
		ModelServiceClient:        pb.NewModelServiceClient(conn),
		PlaneServiceClient:        pb.NewPlaneServiceClient(conn),
		ReachServiceClient:        pb.NewReachServiceClient(conn),
		RunbookServiceClient:      pb.NewRunbookServiceClient(conn),
		ScheduleServiceClient:     pb.NewScheduleServiceClient(conn),
		SecretServiceClient:       pb.NewSecretServiceClient(conn),
		ServeServiceClient:        pb.NewServeServiceClient(conn),
		SettingsServiceClient:     pb.NewSettingsServiceClient(conn),
		ShellServiceClient:        pb.NewShellServiceClient(conn),
		SpendServiceClient:        pb.NewSpendServiceClient(conn),
		TurnServiceClient:         pb.NewTurnServiceClient(conn),
		UpkeepServiceClient:       pb.NewUpkeepServiceClient(conn),
		StateDir:                  stateDir,
		Route:                     route,
		conn:                      conn,
	}, nil
}

// Close ends every call and the connection.
func (c *Client) Close() error { return c.conn.Close() }

// Explain returns err in words for a person: the plane's own, or why it cannot be reached.
func (c *Client) Explain(err error) string {
	st, ok := status.FromError(err)
	if !ok {
		return err.Error()
	}
	switch st.Code() {
	case codes.Unavailable:
		// The plane uses this code too, when Docker is down.
		if down := c.Probe(); down != nil {
			return down.Error()
		}
	case codes.Unimplemented:
		ctx, cancel := context.WithTimeout(context.Background(), probeTime)
		defer cancel()
		plane, _ := c.GetStatus(ctx, &pb.GetStatusRequest{})
		return st.Message() + "; " + cmp.Or(release.Skew(show.Version(), plane.GetVersion()), "bring the plane and this computer to one release with squad update")
	}
	return st.Message()
}

// Probe returns nil if something listens on the plane's socket, and otherwise the cause and its fix:
// a *dial.Down, if starting the plane is all it takes.
func (c *Client) Probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTime)
	defer cancel()
	conn, err := c.Route.Dial(ctx)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Agents returns every agent, by name.
func (c *Client) Agents(ctx context.Context) ([]*pb.Agent, error) {
	return allPages((*pb.ListAgentsResponse).GetAgents, func(token string) (*pb.ListAgentsResponse, error) {
		return c.ListAgents(ctx, &pb.ListAgentsRequest{PageToken: token})
	})
}

// Approvals returns the pending cards of one agent, or with no name those of the whole plane.
func (c *Client) Approvals(ctx context.Context, agent string) ([]*pb.Approval, error) {
	return allPages((*pb.ListApprovalsResponse).GetApprovals, func(token string) (*pb.ListApprovalsResponse, error) {
		return c.ListApprovals(ctx, &pb.ListApprovalsRequest{Agent: agent, PageToken: token})
	})
}

// allPages joins the items of every page of a list.
func allPages[Page interface{ GetNextPageToken() string }, Item any](items func(Page) []Item, list func(token string) (Page, error)) (all []Item, _ error) {
	for token := ""; ; {
		page, err := list(token)
		if err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
		if token = page.GetNextPageToken(); token == "" {
			return all, nil
		}
	}
}

// OpenDownload returns a file or a folder of a sandbox as a tar stream, which lasts until ctx ends.
func OpenDownload(ctx context.Context, plane pb.ShellServiceClient, source *pb.SandboxPath) (*chunk.Reader, error) {
	stream, err := plane.Download(ctx, &pb.DownloadRequest{Source: source})
	return &chunk.Reader{Next: func() ([]byte, error) {
		r, err := stream.Recv()
		return r.GetChunk(), err
	}}, err
}
