package turn

import (
	"encoding/json"
	"hash/fnv"
	"io"
	"slices"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// longestCycle is the most calls that count as a short cycle.
const longestCycle = 4

// repeats is a turn's latest calls with their results, as hashes.
type repeats [][2]uint64

// add notes a call, and reports whether it completes a second identical round of some cycle.
func (r *repeats) add(call *squadv1.Call, result *squadv1.Result) bool {
	h := fnv.New64a()
	_, _ = io.WriteString(h, result.GetText())
	for _, image := range result.GetImages() {
		h.Write(image.GetData())
	}
	*r = append(*r, [2]uint64{hashCall(call), h.Sum64()})
	*r = (*r)[max(0, len(*r)-2*longestCycle):]
	return r.cycle() > 0
}

// again says whether call would begin a third round.
func (r *repeats) again(call *squadv1.Call) bool {
	n := r.cycle()
	return n > 0 && (*r)[len(*r)-n][0] == hashCall(call)
}

// cycle returns the length of the cycle that has just gone round twice, or 0.
func (r *repeats) cycle() int {
	calls := *r
	for n, end := 1, len(calls); 2*n <= end; n++ {
		if slices.Equal(calls[end-2*n:end-n], calls[end-n:]) {
			return n
		}
	}
	return 0
}

// hashCall sees through spacing and the order of keys.
func hashCall(call *squadv1.Call) uint64 {
	arguments := []byte(call.GetArguments())
	var fields map[string]json.RawMessage
	if json.Unmarshal(arguments, &fields) == nil {
		arguments, _ = json.Marshal(fields) // it has just been parsed
	}
	h := fnv.New64a()
	_, _ = io.WriteString(h, call.GetTool()+"\x00")
	h.Write(arguments)
	return h.Sum64()
}
