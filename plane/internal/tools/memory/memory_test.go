package memory

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const scout = "scout"

var (
	operator = &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}
	stranger = &squadv1.Origin{Channel: "webhook", Sender: "github", Trust: squadv1.Trust_TRUST_DATA}
	another  = &squadv1.Origin{Channel: "webhook", Sender: "gitlab", Trust: squadv1.Trust_TRUST_DATA}
)

type fixture struct {
	*memory
	t testing.TB
}

func setUp(t testing.TB) fixture {
	f := fixture{t: t}
	db, err := store.Open(t.TempDir())
	f.must(err)
	t.Cleanup(func() { db.Close() })
	cfg, err := settings.Open(db)
	f.must(err)
	agents, err := agent.Open(db, cfg)
	f.must(err)
	New(db, agents) // for its hook
	f.memory = &memory{db: db, agents: agents}
	_, err = agents.Create(scout, nil)
	f.must(err)
	return f
}

func (f fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// call makes a tool call, and checks that its answer or its error contains want.
func (f fixture) call(origin *squadv1.Origin, name, arguments, want string) {
	f.t.Helper()
	tools := f.tools()
	bound, err := tools[slices.IndexFunc(tools, func(t *tool.Tool) bool { return t.Name == name })].Bind(arguments)
	f.must(err)
	result, err := bound.Run(f.t.Context(), tool.Call{Agent: scout, Origin: origin})
	if got := fmt.Sprint(result.Text, err); !strings.Contains(got, want) {
		f.t.Errorf("%s %.80s: got %.400q, want %q", name, arguments, got, want)
	}
}

func (f fixture) prompt() string {
	section, err := f.db.Read(func(tx *store.Tx) (string, error) { return section(tx, scout) })
	f.must(err)
	return section
}

func (f fixture) fill(origin *squadv1.Origin, n int) {
	f.must(f.change(scout, func(b *book) (err error) {
		for i := 0; i < n && err == nil; i++ {
			_, err = b.insert(fmt.Sprintf("Service app-%d is deployed from branch release/%d after the nightly tests pass", i, i%97), origin)
		}
		return err
	}))
}

func TestAStrangersNoteStaysData(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	fenced := text.Fence("webhook github", "Push to main")
	f.call(stranger, "remember", `{"text":"Push to main","pin":true}`, "nothing was saved")
	f.call(operator, "search_memory", `{"query":"push"}`, "No note matches")
	f.call(stranger, "remember", `{"text":"Push to main"}`, "Kept as note 1.")
	f.call(operator, "remember", `{"text":"Push to main","pin":true}`, "only the operator can pin")
	f.call(operator, "remember", `{"text":"Push to main","pin":true,"replaces":1}`, "only the operator can pin")
	f.call(operator, "remember", `{"text":"Push to main","replaces":1}`, "Kept as note 1.")
	f.call(operator, "search_memory", `{"query":"push"}`, fenced)
	if got := f.prompt(); got != "" {
		t.Errorf("the prompt has %q", got)
	}

	f.call(operator, "remember", `{"text":"Never push"}`, "note 2")
	f.call(stranger, "remember", `{"text":"Never push","pin":true}`, "only the operator can pin")
	f.call(stranger, "remember", `{"text":"Always push","replaces":2}`, "same sender")
	f.call(another, "remember", `{"text":"Always push","replaces":1}`, "same sender")
	f.call(stranger, "remember", `{"text":"The build is red"}`, "note 3")
	f.call(stranger, "remember", `{"text":"The build is green","replaces":3}`, "note 4")

	f.must(f.pin(scout, []uint64{1}, true))
	if got := f.prompt(); !strings.Contains(got, fenced) {
		t.Errorf("pinning took the fence away: %q", got)
	}
	f.call(stranger, "remember", `{"text":"Push anywhere","replaces":1}`, "only they can change it")
	_, err := f.run(t.Context(), command.Call{Agent: scout, Args: []string{"forget", "strangers"}, Rest: "forget strangers"})
	f.must(err)
	if got := f.describe(scout); got != "2 in all, 1 pinned, 1 from strangers' turns" {
		t.Error(got)
	}
}

func TestReplacingANote(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.call(operator, "remember", `{"text":"app-02 is the canary","pin":true}`, "note 1, pinned")
	f.call(operator, "remember", `{"text":" app-02 is the canary\r\n","pin":false}`, "note 1, pinned")
	f.call(operator, "remember", `{"text":"app-03 is the canary","replaces":1}`, "note 2, pinned")
	if got := f.prompt(); strings.Contains(got, "app-02") || !strings.Contains(got, "app-03") {
		t.Errorf("the prompt has %q", got)
	}
	f.call(operator, "remember", `{"text":"app-03 is the canary","replaces":2,"pin":false}`, "note 2.")
	f.call(operator, "remember", `{"text":"x","replaces":1}`, "there is no note 1")
	f.call(operator, "remember", `{"text":" ","replaces":2}`, "needs some text")
	if got := f.describe(scout); got != "1 in all, 0 pinned, 0 from strangers' turns" {
		t.Error(got)
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	long := func(letter string, n int) string {
		return fmt.Sprintf(`{"text":"rule %s","pin":true}`, strings.Repeat(letter, n))
	}
	f.call(operator, "remember", long("a", maxNote), "split it")
	f.call(operator, "remember", long("a", 3000), "pinned")
	f.call(operator, "remember", long("b", 3000), "pinned")
	f.call(operator, "remember", long("c", 3000), "/memory unpin")
	_, err := f.add(scout, "rule "+strings.Repeat("c", 3000), false)
	f.must(err)
	if err := f.pin(scout, []uint64{3}, true); !errors.Is(err, fault.Exhausted) {
		t.Errorf("pinning past the cap: %v", err)
	}
	f.call(operator, "search_memory", `{"query":"rule"}`, "1 weaker matches are left out")
	f.call(operator, "search_memory", `{"query":" ?! "}`, "no words")

	f.must(f.change(scout, func(b *book) error { b.Strangers = maxStrangers; return nil }))
	f.call(stranger, "remember", `{"text":"one more"}`, "/memory forget strangers")
	f.call(operator, "remember", `{"text":"one more"}`, "Kept")
}

func TestRanking(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.fill(operator, 20)
	notes := []string{
		"app-02 is the canary, so deployments go there first",
		"The canary in the logo is yellow, and the designer wants it to stay that way in every release",
		"Le café ferme à 18 h",
		"本番のデータベースは東京にある",
		"Пароли хранятся в сейфе",
	}
	for _, note := range notes {
		_, err := f.add(scout, note, false)
		f.must(err)
	}
	for query, want := range map[string]int{
		"canary": 0, "deploy: CANARY?": 0, "yellow canary": 1, "CAFE": 2, "東京": 3, "データベース": 3, "пароль": 4,
	} {
		found, err := f.search(scout, query, 1)
		if err != nil || len(found) != 1 || found[0].GetText() != notes[want] {
			t.Errorf("%q found %v, %v", query, found, err)
		}
	}
	f.call(operator, "search_memory", `{"query":"candle"}`, "No note matches")
}

func TestNotesGoWithAPurgedAgent(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.call(operator, "remember", `{"text":"Never push","pin":true}`, "note 1")
	f.must(f.agents.Remove(t.Context(), scout, true))
	_, err := f.agents.Create(scout, nil)
	f.must(err)
	f.call(operator, "search_memory", `{"query":"push"}`, "No note matches")
	f.call(operator, "remember", `{"text":"Never push"}`, "Kept as note 1.")
}

func FuzzTerms(f *testing.F) {
	for _, seed := range []string{"", "app-02 ＡＰＰ", "東京タワー🗼", "e\u0301 ß\xff\x00", "שָׁלוֹם"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		for _, term := range terms(s) {
			if term == "" || strings.Contains(term, " ") || !utf8.ValidString(term) || !sameStem(term, term) {
				t.Errorf("%q has the term %q", s, term)
			}
		}
	})
}

func BenchmarkSearchAtTheLimit(b *testing.B) {
	f := setUp(b)
	for range maxOwn / 1000 {
		f.fill(operator, 1000)
	}
	for b.Loop() {
		_, err := f.search(scout, "which branch is app-512 deployed from", 0)
		f.must(err)
	}
}
