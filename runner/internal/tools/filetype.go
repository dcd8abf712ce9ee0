package tools

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// fileTypes gives the names that a type goes by, and its extensions or whole file names.
var fileTypes = [...]struct{ names, files string }{
	{"asm", ".s .S .asm"},
	{"c", ".c .h"},
	{"clojure", ".clj .cljs .cljc .edn"},
	{"cmake", ".cmake CMakeLists.txt"},
	{"cpp c++", ".cc .cpp .cxx .h .hh .hpp .hxx .inl"},
	{"cs csharp", ".cs"},
	{"css", ".css .scss .sass .less"},
	{"dart", ".dart"},
	{"docker dockerfile", ".dockerfile Dockerfile Containerfile"},
	{"elixir", ".ex .exs .heex"},
	{"erlang", ".erl .hrl"},
	{"go golang", ".go"},
	{"haskell", ".hs .lhs"},
	{"html", ".html .htm"},
	{"java", ".java"},
	{"js javascript", ".js .jsx .mjs .cjs .vue"},
	{"json", ".json .jsonc"},
	{"julia", ".jl"},
	{"kotlin", ".kt .kts"},
	{"lua", ".lua"},
	{"make", ".mk .mak Makefile makefile GNUmakefile"},
	{"md markdown", ".md .markdown .mdx"},
	{"nix", ".nix"},
	{"objc", ".m .mm .h"},
	{"ocaml", ".ml .mli"},
	{"perl", ".pl .pm .t"},
	{"php", ".php"},
	{"proto protobuf", ".proto"},
	{"py python", ".py .pyi"},
	{"r", ".r .R .Rmd"},
	{"ruby rb", ".rb .gemspec .rake Gemfile Rakefile"},
	{"rust rs", ".rs"},
	{"scala", ".scala .sbt"},
	{"sh bash shell", ".sh .bash .zsh .ksh"},
	{"sql", ".sql"},
	{"svelte", ".svelte"},
	{"swift", ".swift"},
	{"tf terraform", ".tf .tfvars"},
	{"toml", ".toml"},
	{"ts typescript", ".ts .tsx .mts .cts"},
	{"txt text", ".txt"},
	{"vue", ".vue"},
	{"xml", ".xml .xsd .xsl"},
	{"yaml yml", ".yaml .yml"},
	{"zig", ".zig"},
}

// fileFilter is Grep's choice of files.
type fileFilter struct {
	// start leads from the workspace to the folder that is searched.
	start                   string
	types, include, exclude []string
}

func newFileFilter(at location, args GrepArgs) (fileFilter, error) {
	filter := fileFilter{start: inWorkspace(at)}
	if args.Type != "" {
		var known []string
		for _, fileType := range fileTypes {
			names := strings.Fields(fileType.names)
			if known = append(known, names[0]); slices.Contains(names, strings.ToLower(args.Type)) {
				filter.types = strings.Fields(fileType.files)
			}
		}
		if filter.types == nil {
			return filter, fmt.Errorf("the type %.40q is unknown: use glob, or one of %s", args.Type, strings.Join(known, ", "))
		}
	}
	for _, pattern := range splitGlobs(args.Glob) {
		pattern, negated := strings.CutPrefix(pattern, "!")
		pattern, err := checkGlob(at, pattern)
		if err != nil {
			return filter, err
		}
		if negated {
			filter.exclude = append(filter.exclude, strings.TrimSuffix(pattern, "/"))
		} else {
			filter.include = append(filter.include, pattern)
		}
	}
	return filter, nil
}

// splitGlobs splits "*.js,*.{ts,tsx} !*.d.ts" into its three globs. A space
// only parts globs when * or ! follows, since names may hold spaces.
func splitGlobs(list string) []string {
	var globs []string
	depth, start := 0, 0
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case c == '\\':
			i++
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			depth--
		case depth == 0 && (c == ',' || c == ' ' && strings.IndexAny(list[i+1:], "*!") == 0):
			globs, start = append(globs, strings.TrimSpace(list[start:i])), i+1
		}
	}
	return slices.DeleteFunc(append(globs, strings.TrimSpace(list[start:])), func(glob string) bool { return glob == "" })
}

func (f fileFilter) enter(folder string) bool { return !f.matches(f.exclude, folder) }

func (f fileFilter) want(file string) bool {
	return (f.types == nil || slices.Contains(f.types, path.Ext(file)) || slices.Contains(f.types, path.Base(file))) &&
		(f.include == nil || f.matches(f.include, file)) && !f.matches(f.exclude, file)
}

// matches tries a glob without a slash on the last name, and one with a slash
// on the path from the searched folder and on that from the workspace.
func (f fileFilter) matches(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		if !strings.Contains(glob, "/") {
			return doublestar.MatchUnvalidated(glob, path.Base(name))
		}
		return doublestar.MatchUnvalidated(glob, name) || f.start != "" && doublestar.MatchUnvalidated(glob, f.start+"/"+name)
	})
}
