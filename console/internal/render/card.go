package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// Card lays out a pending card with everything needed to decide it, or the decision on one. It is
// never folded, and spells out whatever a terminal would hide.
func Card(a *pb.Approval, width int) []Row {
	switch a.GetState() {
	case pb.ApprovalState_APPROVAL_STATE_APPROVED:
		if a.GetReason() != "" {
			return Note("card "+a.GetId()+" is answered: "+a.GetReason(), width)
		}
		return Note("card "+a.GetId()+" is approved", width)
	case pb.ApprovalState_APPROVAL_STATE_DENIED:
		if a.GetReason() != "" {
			return Note("card "+a.GetId()+" is denied: "+a.GetReason(), width)
		}
		return Note("card "+a.GetId()+" is denied", width)
	}
	who := a.GetAgent()
	if a.GetOrigin() != nil && !a.GetOrigin().AtSocket() {
		who += ", in a turn from " + strings.TrimSpace(mark("", a.GetOrigin().GetChannel()).Text())
	}
	rows := Question(show.Exact(fmt.Sprintf("card %s for %s: %s", a.GetId(), who, a.GetTitle())), width)
	if call := a.GetCall(); call != nil && !a.GetAnswerable() {
		rows = append(rows, Exact(call.GetTool()+" "+Arguments(call), width)...)
	}
	if detail := a.GetDetail(); strings.HasPrefix(detail, "diff ") || strings.HasPrefix(detail, "--- ") {
		return append(rows, diff(show.Exact(detail), width)...)
	}
	return append(rows, Exact(a.GetDetail(), width)...)
}

// Exact lays out text that a person must judge in full.
func Exact(text string, width int) []Row {
	return Verbatim(quoted, quoted, None, show.Exact(text), width)
}

// Arguments returns a call's arguments for reading and editing: indented, with every value as it
// was written, and with whatever a terminal would hide escaped.
func Arguments(call *pb.Call) string {
	var b bytes.Buffer
	if json.Indent(&b, []byte(call.GetArguments()), "", "  ") != nil {
		return show.Exact(call.GetArguments())
	}
	return show.Exact(b.String())
}
