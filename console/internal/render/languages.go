package render

import (
	"strings"
	"sync"
)

// language is what the highlighter knows of one.
type language struct {
	keywords []string
	anyCase  bool
	// comment starts one that ends with the line, and each of quotes a string that does.
	comment, quotes string
	// long are the comments and strings that may span lines; in rawLong ones, \ escapes nothing.
	long    []pair
	rawLong bool
	// assign follows a key that starts a line.
	assign string
	diff   bool
}

type pair struct {
	open, close string
	style       Style
}

func languageNamed(name string) *language { return languages()[strings.ToLower(name)] }

var languages = sync.OnceValue(func() map[string]*language {
	all := map[string]*language{}
	add := func(names string, l language, keywords string) {
		l.keywords = strings.Fields(keywords)
		for name := range strings.FieldsSeq(names) {
			all[name] = &l
		}
	}
	stars, ticks, triple := pair{"/*", "*/", Dim}, pair{"`", "`", quotation}, pair{`"""`, `"""`, quotation}
	slashed := language{comment: "//", quotes: `"'`, long: []pair{stars, triple}}
	hashed := language{comment: "#", quotes: `"'`}
	const flow = "if else for while do switch case default break continue return true false "
	const classes = flow + "class interface enum new this null try catch finally throw import public private protected static "

	add("go golang", language{comment: "//", quotes: `"'`, long: []pair{stars, ticks}, rawLong: true},
		"if else for switch case default break continue return true false chan const defer fallthrough func go goto import interface iota map nil package range select struct type var")
	add("js javascript jsx mjs ts typescript tsx", language{comment: "//", quotes: `"'`, long: []pair{stars, ticks}},
		classes+"as async await const delete export extends from function implements in instanceof let of readonly super type typeof undefined var void yield")
	add("c h cpp c++ cc hpp objc", slashed,
		classes+"auto bool char const constexpr define delete double endif extern float goto ifdef ifndef include inline int long namespace NULL nullptr short sizeof struct template typedef typename union unsigned using virtual void")
	add("java cs csharp c# dart groovy", slashed,
		classes+"abstract async await bool boolean const double extends final foreach implements in int long namespace override package record string super throws using var void")
	add("kotlin kt swift scala", slashed,
		classes+"as data def extension fun func guard in init is let match nil object override package protocol self struct super val var when")
	add("rust rs zig", language{comment: "//", quotes: `"`, long: []pair{stars}},
		flow+"as async await const crate defer dyn enum fn impl in let loop match mod move mut pub ref self Self static struct super trait try type unsafe use var where")
	add("php", slashed, classes+"as echo extends fn foreach function match namespace require use")
	add("proto protobuf", slashed, "enum import map message oneof option optional package repeated reserved returns rpc service stream syntax")
	add("json jsonc json5 jsonl", slashed, "true false null")
	add("css scss less", language{quotes: `"'`, long: []pair{stars}, assign: ":"}, "important media import")
	add("python py python3", language{comment: "#", quotes: `"'`, long: []pair{triple, {"'''", "'''", quotation}}},
		"and as assert async await break case class continue def del elif else except False finally for from global if import in is lambda match None nonlocal not or pass raise return True try while with yield")
	add("ruby rb elixir ex", hashed,
		"and begin case class def defmodule defp do else elsif end ensure false fn if in module next nil not or raise require rescue return self then true unless until when while yield")
	add("sh bash zsh shell console fish make makefile", hashed,
		"case cd do done echo elif else esac exit export fi for function if in local return set source sudo then trap unset until while")
	add("dockerfile docker containerfile", hashed, "ADD ARG AS CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL RUN USER VOLUME WORKDIR")
	add("yaml yml", language{comment: "#", quotes: `"'`, assign: ":"}, "true false null")
	add("toml ini conf env hcl terraform tf", language{comment: "#", quotes: `"'`, long: []pair{triple}, assign: "="}, "true false")
	add("lua", language{comment: "--", quotes: `"'`, long: []pair{{"--[[", "]]", Dim}, {"[[", "]]", quotation}}, rawLong: true},
		"and break do else elseif end false for function if in local nil not or repeat return then true until while")
	add("sql sqlite mysql postgresql psql", language{comment: "--", quotes: `'`, long: []pair{stars}, anyCase: true},
		"all alter and as asc begin between by case commit create default delete desc distinct drop else end exists foreign from group having in index inner insert into is join key left like limit not null offset on or order primary references select set table then union unique update values when where with")
	add("html xml svg vue", language{quotes: `"`, long: []pair{{"<!--", "-->", Dim}, {"<", ">", keyword}}}, "")
	add("diff patch", language{diff: true}, "")
	return all
})
