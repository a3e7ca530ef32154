package tui

import (
	"slices"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/internal/prompt"
)

// The scopes, as the manual heads them.
const (
	inForm   = "In a question or a form"
	inMenu   = "In a menu"
	inList   = "In config and other lists"
	onCard   = "On a card"
	inChat   = "At an agent"
	inLine   = "In any line"
	anywhere = "Anywhere"
)

// keyTable is every key of the console. A key goes to the first row that has it and whose condition is true.
// The hint row and the manual both come from here.
func keyTable() []binding {
	upDown, leftRight := keys(tcell.KeyUp, tcell.KeyDown), keys(tcell.KeyLeft, tcell.KeyRight)
	tabs, enter, esc := keys(tcell.KeyBacktab, tcell.KeyTab), keys(tcell.KeyEnter), keys(tcell.KeyEsc)
	return []binding{
		{inForm, "↑↓", "another field; tab too", slices.Concat(upDown, tabs), "fields", 5, inFormWith((*form).several), func(c *console, by int) { c.form().move(by) }},
		{inForm, "←→", "another choice", leftRight, "choose", 6, inFormWith((*form).choosing), func(c *console, by int) { c.form().field().cycle(by) }},
		{inForm, "esc", "put it away, doing nothing", esc, "cancel", 8, inFormWith((*form).passing), func(c *console, _ int) { c.view.shared().form = nil }},

		{inMenu, "↑↓", "another entry", upDown, "choose", 6, menuOpen, editing(prompt.Up, prompt.Down)},
		{inMenu, "tab", "take the entry; so does a first return", keys(tcell.KeyTab), "take", 7, menuOpen, editing(prompt.Tab)},
		{inMenu, "esc", "close it", esc, "close", 6, menuOpen, editing(prompt.Escape)},

		{inList, "⏎", "go inside, where each row names its own keys", enter, "open", 8, browsing(false), func(c *console, _ int) { c.browser().inside = true }},
		{inList, "↑↓", "another row", upDown, "rows", 4, browsing(true), func(c *console, by int) { c.browser().listing().move(by) }},
		{inList, "←→", "another section", leftRight, "sections", 5, hasTabs, func(c *console, by int) { c.browser().turn(by) }},
		{inList, "esc", "back out", esc, "back", 6, browsing(true), func(c *console, _ int) { c.browser().back() }},

		{onCard, "^Y", "answer a worker's question", keys(tcell.KeyCtrlY), "answer", 9, chatWith((*chat).asked), atChat((*chat).answerCard)},
		{onCard, "^Y", "approve", keys(tcell.KeyCtrlY), "approve", 9, chatWith((*chat).deciding), atChat((*chat).approve)},
		{onCard, "^N", "deny", keys(tcell.KeyCtrlN), "deny", 9, chatWith((*chat).deciding), atChat((*chat).deny)},
		{onCard, "^X", "edit the arguments; return then approves them", keys(tcell.KeyCtrlX), "edit", 8, chatWith((*chat).editable), atChat((*chat).editCard)},

		{inChat, "⏎", "send the line", enter, "", 0, atPrompt, atChat((*chat).enter)},
		{inChat, "tab", "complete a path, in the shell", keys(tcell.KeyTab), "complete", 6, chatWith((*chat).completing), editing(prompt.Tab)},
		{anywhere, "↑↓", "walk the column", upDown, "agents", 5, opened, (*console).walk},
		{anywhere, "tab", "the same ring; shift-tab goes back", tabs, "", 0, opened, (*console).walk},
		{inChat, "←→", "the lines typed at this agent, left for older", leftRight, "history", 3, chatWith((*chat).hasHistory), editing(prompt.Older, prompt.Newer)},
		{anywhere, "^U^D", "half a pane up and down", keys(tcell.KeyCtrlU, tcell.KeyCtrlD), "scroll", 3, scrollable, paging(2)},
		{anywhere, "PgUp PgDn", "a whole pane", keys(tcell.KeyPgUp, tcell.KeyPgDn), "", 0, opened, paging(1)},
		{anywhere, "end", "back to the newest line", keys(tcell.KeyEnd), "newest", 6, scrolledBack, func(c *console, _ int) { c.reader().follow() }},
		{inChat, "/", "the commands, from an empty prompt", letter('/'), "commands", 4, chatWith((*chat).blank), typing('/')},
		{inChat, "!", "the shell in the sandbox, from an empty prompt", letter('!'), "shell", 4, chatWith((*chat).blank), typing('!')},
		{inChat, "$", "the runbooks, from an empty prompt", letter('$'), "runbooks", 1, chatWith((*chat).blank), atChat((*chat).pickRunbook)},
		{inList, "space", "", letter(' '), "", 0, meantDollar, func(c *console, _ int) { c.typeInstead(" ") }},
		{inChat, "⌫", "leave the shell, from an empty line", keys(tcell.KeyBackspace), "leave", 6, chatWith((*chat).leaving), editing(prompt.Backspace)},
		{inChat, "esc", "kill the shell command that is running", esc, "kill", 9, chatWith((*chat).running), atChat((*chat).kill)},
		{inChat, "esc", "stop the turn", esc, "stop", 9, chatWith((*chat).working), atChat((*chat).stop)},
		{inChat, "^O", "unfold or fold the last long thing in sight; a click does any", keys(tcell.KeyCtrlO), "fold", 2, sighting(foldable), func(c *console, _ int) { c.chat().fold(c.chat().log.sighted(foldable)) }},
		{inChat, "^R", "the last JSON result in sight, raw or as a table", keys(tcell.KeyCtrlR), "raw", 2, sighting(structured), func(c *console, _ int) { c.chat().log.toggleAt(c.chat().log.sighted(structured), structured) }},
		{inChat, "^T", "copy the last answer or result in sight, as it was written", keys(tcell.KeyCtrlT), "copy", 1, sighting(copyable), atChat((*chat).copyLast)},
		{inChat, "^L", "wipe the pane; scrolling up brings it back", keys(tcell.KeyCtrlL), "", 0, chatWith(func(*chat) bool { return true }), atChat((*chat).wipe)},
		{anywhere, "^P", "go to an agent by name; those that wait for you come first", keys(tcell.KeyCtrlP), "find", 0, canFind, func(c *console, _ int) { c.pick(c.agentsSection()) }},

		{inLine, "^J", "a new line; alt-return too", slices.Concat(keys(tcell.KeyCtrlJ), alt(enter)), "new line", 1, composing, editing(prompt.Newline)},
		{inLine, "^G", "edit it in $VISUAL or $EDITOR", keys(tcell.KeyCtrlG), "editor", 1, composing, func(c *console, _ int) { c.openEditor() }},
		{inLine, "^G", "", keys(tcell.KeyCtrlG), "", 0, atPrompt, func(c *console, _ int) { c.openEditor() }},
		{inLine, "^B^F", "a character back and forward; ←→ too, except at an agent", keys(tcell.KeyCtrlB, tcell.KeyCtrlF), "", 0, opened, editing(prompt.Left, prompt.Right)},
		{inLine, "←→", "", leftRight, "", 0, func(c *console) bool { return !atPrompt(c) }, editing(prompt.Left, prompt.Right)},
		{inLine, "alt-b alt-f", "a word back and forward", alt(letter('b'), letter('f'), leftRight), "", 0, opened, editing(prompt.WordLeft, prompt.WordRight)},
		{inLine, "^A^E", "the start and the end", keys(tcell.KeyCtrlA, tcell.KeyCtrlE, tcell.KeyHome, tcell.KeyEnd), "", 0, opened, editing(prompt.Home, prompt.End)},
		{inLine, "⌫ del", "delete a character", keys(tcell.KeyBackspace, tcell.KeyDelete), "", 0, opened, editing(prompt.Backspace, prompt.Delete)},
		{inLine, "^W", "delete a word", slices.Concat(keys(tcell.KeyCtrlW), alt(keys(tcell.KeyBackspace))), "", 0, opened, editing(prompt.DeleteWord)},
		{inLine, "^K", "delete to the end", keys(tcell.KeyCtrlK), "", 0, opened, editing(prompt.DeleteToEnd)},

		{anywhere, "^C", "quit; the agents carry on", keys(tcell.KeyCtrlC), "quit", 7, always, func(c *console, _ int) { c.quit() }},
	}
}

func always(*console) bool   { return true }
func opened(c *console) bool { return c.view != nil }

func canFind(c *console) bool {
	b := c.browser()
	return opened(c) && len(c.roster.names) > 1 && (b == nil || !b.passing && b.form == nil)
}

// atPrompt is true while typing goes to an agent's prompt.
func atPrompt(c *console) bool { return c.chat() != nil && c.chat().prompted() }
func menuOpen(c *console) bool { return atPrompt(c) && c.chat().prompt.MenuOpen() }

// composing is true in text that may run to many lines.
func composing(c *console) bool {
	return atPrompt(c) && !c.chat().prompt.Empty() || c.form() != nil && c.form().field().long
}

func scrolledBack(c *console) bool {
	return c.reader() != nil && !c.reader().following() && !c.drag.followed
}

func scrollable(c *console) bool {
	if b := c.browser(); b != nil {
		return b.inside && b.form == nil && len(b.listing().items) > c.canvas.h
	}
	return scrolledBack(c) || c.reader() != nil && c.reader().above(1) || c.chat() != nil && c.chat().log.oldest > 1
}

func hasTabs(c *console) bool {
	b := c.browser()
	return b != nil && b.form == nil && len(b.sections) > 1 && len(b.stack) == 0
}

func browsing(inside bool) func(*console) bool {
	return func(c *console) bool { return c.browser() != nil && c.form() == nil && c.browser().inside == inside }
}

func inFormWith(matches func(*form) bool) func(*console) bool {
	return func(c *console) bool { return c.form() != nil && matches(c.form()) }
}

func chatWith(matches func(*chat) bool) func(*console) bool {
	return func(c *console) bool { return c.chat() != nil && matches(c.chat()) }
}

func sighting(t trait) func(*console) bool {
	return chatWith(func(ch *chat) bool { return ch.log.sighted(t) != nil })
}

func atChat(do func(*chat)) func(*console, int) { return func(c *console, _ int) { do(c.chat()) } }

// editing gives the line one meaning for each key of a pair, or one for all.
func editing(meanings ...prompt.Key) func(*console, int) {
	return func(c *console, by int) { c.editKey(meanings[min(max(by, 0), len(meanings)-1)]) }
}

func typing(r rune) func(*console, int) {
	return func(c *console, _ int) { c.edit(nil, func(p *prompt.Prompt) { p.Type(r) }) }
}

func paging(parts int) func(*console, int) {
	return func(c *console, by int) {
		height := c.canvas.h
		if r := c.reader(); r != nil {
			height = r.height
		}
		c.scrollBy(by * max(height/parts, 1))
	}
}
