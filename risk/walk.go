package risk

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// stream is what is known of the data on a standard input or output.
type stream struct {
	origin origin
	// text is the data, when origin is spelled.
	text string
}

type origin int

const (
	inherited  origin = iota // nothing, or a file
	spelled                  // a here-document, or what echo prints
	computed                 // the output of some program
	downloaded               // something that came from the network
)

func (a *analysis) statements(list []*syntax.Stmt, in stream) {
	for _, s := range list {
		a.statement(s, in)
	}
}

// statement analyses s, and returns what it prints.
func (a *analysis) statement(s *syntax.Stmt, in stream) stream {
	out := stream{origin: computed}
	outerPart, outerForked, downloads := a.part, a.forked, a.downloads
	a.forked = a.forked || s.Background
	if chain, ok := s.Cmd.(*syntax.BinaryCmd); ok {
		out = a.chain(chain, a.redirects(s.Redirs, in))
	} else if a.enter() {
		a.part = a.quote(s)
		in = a.redirects(s.Redirs, in)
		if simple, ok := s.Cmd.(*syntax.CallExpr); ok {
			out = a.simple(simple, in)
		} else {
			a.compound(s.Cmd, in)
		}
		a.leave()
	}
	a.part, a.forked = outerPart, outerForked
	if in.origin == downloaded || a.downloads > downloads {
		return stream{origin: downloaded}
	}
	return out
}

// quote returns the source of a statement, without the bodies of here-documents.
func (a *analysis) quote(s *syntax.Stmt) string {
	start, end := s.Pos().Offset(), uint(0)
	switch cmd := s.Cmd.(type) {
	case *syntax.CallExpr, *syntax.DeclClause:
		end = cmd.End().Offset()
	case nil:
	default:
		// Finding the end of a nested construct costs as much as walking it.
		end = start + maxPartBytes + 1
	}
	for _, r := range s.Redirs {
		end = max(end, r.Word.End().Offset())
	}
	end = min(end, uint(len(a.source)))
	return a.source[min(start, end):end]
}

// chain analyses commands joined by &&, || and pipes. The tree leans left as
// far as the chain is long, so it is flattened and not recursed into.
func (a *analysis) chain(last *syntax.BinaryCmd, in stream) stream {
	links := []*syntax.BinaryCmd{last}
	for {
		first := links[len(links)-1].X
		next, ok := first.Cmd.(*syntax.BinaryCmd)
		if !ok || len(first.Redirs) > 0 {
			break
		}
		links = append(links, next)
	}
	slices.Reverse(links)
	out := a.statement(links[0].X, in)
	for _, link := range links {
		switch link.Op {
		case syntax.AndStmt:
			a.statement(link.Y, in)
			out = stream{origin: computed}
		case syntax.OrStmt:
			a.perhaps([]*syntax.Stmt{link.Y}, in)
			out = stream{origin: computed}
		default:
			outer, forked := a.location, a.forked
			a.forked = true
			out = a.statement(link.Y, out)
			a.location, a.forked = outer, forked
		}
	}
	return out
}

// perhaps analyses statements that may or may not run.
func (a *analysis) perhaps(list []*syntax.Stmt, in stream) {
	before := a.dir
	a.statements(list, in)
	if a.dir != before {
		a.dir = unknown
	}
}

func (a *analysis) subshell(list []*syntax.Stmt, in stream) {
	outer := a.location
	a.statements(list, in)
	a.location = outer
}

func (a *analysis) compound(cmd syntax.Command, in stream) {
	switch cmd := cmd.(type) {
	case nil:
	case *syntax.Block:
		a.statements(cmd.Stmts, in)
	case *syntax.Subshell:
		a.subshell(cmd.Stmts, in)
	case *syntax.IfClause:
		for ; cmd != nil; cmd = cmd.Else {
			a.statements(cmd.Cond, in)
			a.perhaps(cmd.Then, in)
		}
	case *syntax.WhileClause:
		a.statements(cmd.Cond, in)
		a.perhaps(cmd.Do, in)
	case *syntax.ForClause:
		a.substitutions(cmd.Loop)
		if loop, ok := cmd.Loop.(*syntax.WordIter); ok {
			a.set(loop.Name.Value, word{text: unknown})
		}
		a.perhaps(cmd.Do, in)
	case *syntax.CaseClause:
		a.word(cmd.Word)
		for _, item := range cmd.Items {
			a.words(item.Patterns)
			a.perhaps(item.Stmts, in)
		}
	case *syntax.FuncDecl:
		a.define(cmd)
	case *syntax.DeclClause:
		for _, assign := range cmd.Args {
			a.assign(assign, true)
		}
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			a.statement(cmd.Stmt, in)
		}
	default:
		a.substitutions(cmd)
	}
}

// define rates a function's body as if it ran.
func (a *analysis) define(decl *syntax.FuncDecl) {
	if decl.Name == nil {
		a.substitutions(decl)
		return
	}
	if a.functions == nil {
		a.functions = map[string]bool{}
	}
	a.functions[decl.Name.Value] = true
	outer, function, forked := a.location, a.function, a.forked
	a.dir, a.function, a.forked = unknown, decl.Name.Value, false
	a.statement(decl.Body, stream{})
	a.location, a.function, a.forked = outer, function, forked
}

// substitutions analyses the commands anywhere inside an expression.
func (a *analysis) substitutions(root syntax.Node) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil:
			a.leave()
			return true
		case *syntax.Stmt:
			a.subshell([]*syntax.Stmt{node}, stream{})
			return false
		}
		return a.enter()
	})
}

func (a *analysis) simple(cmd *syntax.CallExpr, in stream) stream {
	words := a.words(cmd.Args)
	for _, assign := range cmd.Assigns {
		a.assign(assign, len(cmd.Args) == 0)
	}
	return a.run(words, launch{in: in})
}

// redirects rates the files that a statement opens, and returns its standard input.
func (a *analysis) redirects(list []*syntax.Redirect, in stream) stream {
	for _, r := range list {
		target := a.word(r.Word)
		switch r.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			in = a.hereDocument(r).stream()
		case syntax.WordHdoc:
			in = target.stream()
		case syntax.RdrIn:
			in = stream{}
			if target.pipe {
				in = target.stream()
			} else if isSocketPath(target.text) {
				a.downloads++
				in = stream{origin: downloaded}
				a.note(Medium, usesNetwork)
			}
		case syntax.DplIn:
		case syntax.DplOut:
			if strings.Trim(target.text, "0123456789-") != "" {
				a.output(target)
			}
		default:
			a.output(target)
		}
	}
	return in
}

// output rates a redirection to a file.
func (a *analysis) output(target word) {
	switch path := a.resolve(target.text); {
	case target.pipe, isSink(path):
	case isSocketPath(path):
		a.note(Medium, usesNetwork)
	case isDevice(path):
		a.report(Reason{Level: Dangerous, Text: overwritesDevice, Instead: noDevices, Irreversible: true})
	case isSystemPath(path):
		a.report(Reason{Level: High, Text: changesSystemFiles, Targets: a.known([]string{target.text})})
	default:
		a.note(Medium, "writes a file")
	}
}
