package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"marex/approvals"
	"marex/internal/model"
	"marex/runner"
)

const (
	skillFile                    = "SKILL.md"
	maxSkills                    = 100
	maxSkillName, maxDescription = 64, 1024
)

// Skill is a text of instructions that the model loads when it needs it, or the user with /NAME. It grants nothing.
type Skill struct {
	Name, Description string

	// body is the text after the front matter, and place says where the skill's other files are.
	body, place string
	// userOnly keeps it off the model's list.
	userOnly bool
}

func (s Skill) offered() bool { return !s.userOnly }

// text returns the skill as the model gets it.
func (s Skill) text(arguments string) string {
	return fmt.Sprintf("<skill name=%q>\n%s\n\n%s\n</skill>", s.Name, s.place, strings.ReplaceAll(s.body, "$ARGUMENTS", arguments))
}

// Skills returns the skills, and a sentence on each that was skipped or cut. Of two with one name, the
// user's own counts, so that a repository cannot replace it, and then the one nearer the current folder.
func (l *Library) Skills(ctx context.Context) (skills []Skill, problems []string) {
	for _, path := range l.skillFiles() {
		if len(skills) == maxSkills {
			return skills, append(problems, fmt.Sprintf("Only %d skills are loaded; %s and those after it are skipped.", maxSkills, l.show(path)))
		}
		skill, remark, err := l.readSkill(ctx, path)
		earlier, taken := FindSkill(skills, skill.Name)
		switch {
		case ctx.Err() != nil:
			return skills, problems
		case err != nil:
			problems = append(problems, fmt.Sprintf("The skill %s is skipped: %v", l.show(path), err))
		case taken && earlier.body != skill.body:
			problems = append(problems, fmt.Sprintf("The skill %s is skipped: another is already named %s.", l.show(path), skill.Name))
		case !taken:
			if skills = append(skills, skill); remark != "" {
				problems = append(problems, fmt.Sprintf("The skill %s was not read whole: %s", l.show(path), remark))
			}
		}
	}
	return skills, problems
}

func (l *Library) skillFiles() (paths []string) {
	var roots []string
	if l.own != "" {
		roots = append(roots, l.own+"/skills")
	}
	for _, folder := range slices.Backward(l.foldersDownTo(l.runner.Dir())) {
		roots = append(roots, folder+"/.agents/skills", folder+"/.claude/skills")
	}
	for _, root := range roots {
		entries, _ := os.ReadDir(root) // Most workspaces have no such folder.
		for _, entry := range entries {
			folder := filepath.Join(root, entry.Name())
			if name := namedLike(folder, skillFile); name != "" {
				paths = append(paths, filepath.Join(folder, name))
			}
		}
	}
	return paths
}

func (l *Library) readSkill(ctx context.Context, path string) (skill Skill, remark string, err error) {
	place := "This is one of the user's own skills. No tool can reach any other file in its folder."
	if !l.isOwn(path) {
		// Read would ask the user about each such skill, at each start.
		if target, err := filepath.EvalSymlinks(path); err != nil || !approvals.Within(target, l.runner.Workspace()) {
			return skill, "", errors.New("it is a link that leads to no file in the workspace; link it into skills/ beside the config instead")
		}
		place = "The files that it names are in " + filepath.Dir(path) + "."
	}
	doc, _ := l.read(ctx, path) // An empty file has no front matter.
	if doc.err != nil {
		return skill, "", doc.err
	}
	skill, err = parseSkill(filepath.Base(filepath.Dir(path)), doc.text)
	skill.place = place
	return skill, doc.remark, err
}

// parseSkill reads a SKILL.md. Keys that would grant something in other agents, such as allowed-tools and hooks, are ignored.
func parseSkill(folder, text string) (Skill, error) {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	isFence := func(line string) bool { return strings.TrimRightFunc(line, unicode.IsSpace) == "---" }
	end := 1 + slices.IndexFunc(lines[1:], isFence)
	if !isFence(lines[0]) || end == 0 {
		return Skill{}, errors.New("it must start with a name and a description between two lines of ---")
	}
	var front struct {
		Name        string `yaml:"name"`
		Description string `yaml:"description"`
		UserOnly    bool   `yaml:"disable-model-invocation"`
	}
	// The first fence stays, so that an error counts lines as the file does. Text copied from a web page has no-break spaces.
	source := strings.ReplaceAll("---\n"+strings.Join(lines[1:end], "\n"), "\u00a0", " ")
	if err := yaml.Unmarshal([]byte(source), &front); err != nil {
		return Skill{}, fmt.Errorf("its front matter is not valid (%s); put quotes around a value that holds a colon", strings.Join(strings.Fields(err.Error()), " "))
	}
	skill := Skill{
		Name:        strings.Join(strings.Fields(cmp.Or(front.Name, folder)), "-"),
		Description: strings.Join(strings.Fields(front.Description), " "),
		body:        strings.TrimSpace(strings.Join(lines[end+1:], "\n")),
		userOnly:    front.UserOnly,
	}
	odd := func(r rune) bool {
		return !unicode.In(r, unicode.L, unicode.M, unicode.N) && !strings.ContainsRune("-_:", r)
	}
	switch {
	case skill.Name == "" || len([]rune(skill.Name)) > maxSkillName || strings.ContainsFunc(skill.Name, odd):
		return Skill{}, fmt.Errorf("its name must be at most %d letters, digits and hyphens", maxSkillName)
	case skill.Description == "" || len([]rune(skill.Description)) > maxDescription:
		return Skill{}, fmt.Errorf("its front matter needs a description, in lower case, of 1 to %d characters", maxDescription)
	}
	return skill, nil
}

// FindSkill returns the skill of that name, in any letter case.
func FindSkill(skills []Skill, name string) (Skill, bool) {
	if i := slices.IndexFunc(skills, func(s Skill) bool { return strings.EqualFold(s.Name, name) }); i >= 0 {
		return skills[i], true
	}
	return Skill{}, false
}

// listSkills returns the system prompt's list.
func listSkills(skills []Skill) (list string) {
	for _, skill := range skills {
		if skill.offered() {
			list = cmp.Or(list, "\n\nSkills. When one fits the task, load it with Skill first:") + "\n- " + skill.Name + ": " + skill.Description
		}
	}
	return list
}

type skillArgs struct {
	Name string `json:"name"`
}

func parseSkillCall(encoded json.RawMessage) (args skillArgs, err error) {
	err = json.Unmarshal(encoded, &args)
	return args, err
}

func skillTool(skills []Skill) runner.Tool {
	return ownTool(runner.Spec{
		Name: ToolSkill, Description: "Load the instructions of a listed skill.",
		Schema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}`),
	}, "only loads a text", parseSkillCall, func(_ *runner.Execution, args skillArgs) (string, error) {
		if skill, ok := FindSkill(skills, args.Name); ok && skill.offered() {
			return skill.text("$ARGUMENTS"), nil
		}
		return "", fmt.Errorf("there is no skill %q: give name as the list of skills has it", args.Name)
	})
}

// expand returns the instructions that a prompt of the form /NAME ARGUMENTS stands for, if it is one.
func (a *Agent) expand(prompt string) []model.Part {
	command := strings.Fields(prompt)[0]
	name, isCommand := strings.CutPrefix(command, "/")
	if command == "/init" {
		return []model.Part{model.TextPart(initPrompt)}
	}
	if skill, ok := FindSkill(a.skills, name); ok && isCommand {
		_, arguments, _ := strings.Cut(prompt, command)
		return []model.Part{sourced(model.FromMarex, "Follow this skill.\n"+skill.text(strings.TrimSpace(arguments)))}
	}
	return nil
}
