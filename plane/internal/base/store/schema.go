package store

import (
	"reflect"
)

// The schema. Buckets are flat, and each belongs to the package that it is drawn under. A test
// compares this drawing with the code and with real records.
//
// A key is a row of parts, and keys sort by their parts:
//
//	agent       a name, ended by NUL (Key.Name)
//	#id         a number: 8 bytes, big-endian (Key.Number)
//	text:16     that many bytes of a SHA-256 hash
//	"login"     that very name, ended by NUL
//	'identity'  that very text, with no NUL
//	[thread]    a name that some keys lack
//
// A value is the Go type named. Those of squadv1 and wrapperspb are protobuf, and the rest are JSON.
// A protobuf message within a JSON record is a Message: its wire bytes, in base64.
//
//	base/store
//	├── meta                      'identity'                  → store.identity          the format and the plane's id
//	core/agent
//	├── agents                    agent                       → agent.record
//	core/approval
//	├── approvals                 #card                       → squadv1.Approval        pending cards
//	├── verdicts                  #card                       → approval.verdict        how the latest were decided
//	core/conversation
//	├── conversations             agent #conversation         → struct {}               whose each one is
//	├── current_conversations     agent                       → uint64
//	├── log                       #conversation #seq          → squadv1.Entry
//	├── drops                     #conversation #seq          → struct {}               entries that the model no longer sees
//	├── thread_turns              #conversation thread #turn  → uint64                  where each turn with an audience ends
//	core/feed
//	├── feed                      #seq                        → squadv1.FeedLine
//	core/inbox
//	├── inbox                     agent #message              → squadv1.Message
//	├── inbox_previews            agent #message              → squadv1.Message         the same, with the text cut short
//	core/secret
//	├── secrets                   name                        → secret.sealed           encrypted with secret.key
//	core/settings
//	├── settings                  'settings'                  → squadv1.Settings
//	core/spend
//	├── spend                     agent date                  → spend.Day
//	loop/turn
//	├── turns                     agent                       → turn.record             the turn in progress
//	loop/outbox
//	├── outbox                    agent channel lane:16 #item → outbox.record           a lane is a thread and a recipient
//	reach/ports
//	├── served_ports              agent #port                 → ports.record
//	reach/proxy
//	├── authority                 "proxy"                     → proxy.storedAuthority   the CA's certificate and sealed key
//	automation/job
//	├── job_runs                  agent channel #run          → squadv1.JobRun          each job's latest runs
//	├── job_waiting               agent channel #run          → squadv1.Firing          runs that wait for working hours
//	automation/schedule
//	├── schedules                 agent name                  → squadv1.Schedule
//	├── schedules_due             #millis agent name          → store.Key               its key in schedules, by next run
//	├── wakes                     agent                       → schedule.wake
//	automation/trigger
//	├── triggers                  agent name                  → squadv1.Trigger
//	├── trigger_threads           agent name "" thread:16     → struct {}               threads that have set it off
//	├── trigger_threads_order     agent name #n               → []uint8                 those hashes, oldest first
//	workspace/checkpoint
//	├── checkpoints               agent                       → checkpoint.record       snapshots in checkpoints/AGENT.pack
//	workspace/localdir
//	├── folders                   agent                       → squadv1.FolderSource    where its workspace came from
//	workspace/soul
//	├── self                      agent                       → soul.record             the files that its prompt is built from
//	├── self_prompts              agent                       → string                  that part of the prompt
//	tools/code
//	├── image_probes              image:32                    → code.abilities          whether it has Python and SQLite
//	tools/mcp
//	├── mcp_listings              agent server                → mcp.listing             the tools that it last listed
//	tools/memory
//	├── memory                    agent                       → memory.tally            the last id, counts and pinned ids
//	├── memory_notes              agent #note                 → squadv1.Note
//	├── memory_terms              agent #note                 → wrapperspb.StringValue  the note's search terms
//	├── memory_digests            agent text:16               → uint64                  the note that has this text
//	channel/email
//	├── email                     "state"                     → email.state             how far the mailbox has been read
//	├── email_threads             thread                      → email.thread            what a reply needs
//	├── email_answered            sender [thread]             → int                     mails taken today
//	├── email_seen                scope "" mail:16            → struct {}               handled; scope is heard or other
//	├── email_seen_order          scope #n                    → []uint8                 those hashes, oldest first
//	channel/outlook
//	├── outlook                   "login"                     → outlook.login
//	├── outlook_watch             "login"                     → outlook.cursor          while a trigger waits for mail
//	├── outlook_seen              "login" "" mail:16          → struct {}               offered to triggers
//	├── outlook_seen_order        "login" #n                  → []uint8                 those hashes, oldest first
//	channel/telegram
//	├── telegram_bots             agent                       → telegram.bot            the bot, its operator and its groups
//	├── telegram_offsets          #bot                        → telegram.offset         the next update to ask for
//	channel/webhook
//	├── webhook_deliveries        hook "" delivery:16         → struct {}               the latest deliveries
//	├── webhook_deliveries_order  hook #n                     → []uint8                 those hashes, oldest first
//	fleet/hosts
//	├── host_key_cards            agent card                  → hosts.question          the keys that a card asks about
//	fleet/runnable
//	├── runnable_catalogs         host                        → runnable.catalog        what it was last found to have
//	├── runnable_queued           agent channel #run          → squadv1.Firing          behind the job's run before
//	├── runnable_begun            agent channel #run          → squadv1.Firing          under way
//	team/notes
//	├── team_chains               #nanos agent                → notes.chain             by when and by whom it was begun
//	team/squad
//	├── squads                    orchestrator                → squad.squad             its repository, round and workers
//	├── squad_reports             worker                      → string                  how its last turn ended

// Declaration is a bucket and the type of its records.
type Declaration struct {
	Bucket string
	Record reflect.Type
}

// Declared lists the tables of this program, so that a test can check a whole store against them.
// Tables are package variables, so the list is complete before main starts.
var Declared []Declaration

func declare[T any](t Table[T]) Table[T] {
	Declared = append(Declared, Declaration{t.Bucket(), reflect.TypeFor[T]()})
	return t
}
