package catalog

import (
	"math"

	"github.com/squadplane/squad/plane/internal/model/llm"
)

const (
	million = 1_000_000
	// These bounds, far above any real price or request, keep sums inside an int64.
	maxUSDPerMTok = 10_000
	maxTokens     = 100 * million
)

// Price is micro-dollars per million tokens.
type Price struct {
	Input, CachedInput, CacheWrite, Output int64
}

// rate converts dollars, rounding up all but floating-point noise.
func rate(usd float64) int64 { return int64(math.Ceil(usd * million * (1 - 1e-12))) }

// Cost is what u costs, in micro-dollars, rounded up.
func (p Price) Cost(u llm.Usage) int64 {
	of := func(tokens, rate int64) int64 { return min(max(tokens, 0), maxTokens) * rate }
	sum := of(u.Input, p.Input) + of(u.CachedInput, p.CachedInput) + of(u.CacheWrite, p.CacheWrite) + of(u.Output, p.Output)
	return (sum + million - 1) / million
}

// Reserve is the most that a request of this size can cost, however its input is cached.
func (p Price) Reserve(inputTokens, outputTokens int64) int64 {
	p.Input = max(p.Input, p.CachedInput, p.CacheWrite)
	return p.Cost(llm.Usage{Input: inputTokens, Output: outputTokens})
}

// OutputFor is how many output tokens micros pays for; MaxInt64 if they are free.
func (p Price) OutputFor(micros int64) int64 {
	if p.Output == 0 || micros > math.MaxInt64/million {
		return math.MaxInt64
	}
	return max(micros, 0) * million / p.Output
}

// window is the most context that is used unless the settings name more: as many tokens as a dollar
// buys, and at least 200,000. Without it, one request could come to cost more than a day's ceiling.
func (p Price) window() int64 {
	return max(200_000, million*million/max(p.Input, p.CachedInput, p.CacheWrite, 1))
}
