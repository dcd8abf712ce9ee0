package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"marex/internal/model"
)

const guidanceFile, otherGuidanceFile = "AGENTS.md", "CLAUDE.md"

const initPrompt = `Draft an AGENTS.md at the top of the workspace, for coding agents that will work here. ` +
	`First read the README, the build and CI files, any existing AGENTS.md or CLAUDE.md, and some typical code and tests. ` +
	`Then write what a newcomer could not guess: the exact commands to build, lint and run one test, how the code is laid out, and the conventions that it follows. ` +
	`Keep it under 60 lines, and state only what you found. If the file exists, improve it and keep its rules. Change no other file.`

// guidanceIn returns a folder's guidance file and its text, or nothing.
func (t *turn) guidanceIn(ctx context.Context, folder string) (name, text string) {
	for _, file := range []string{guidanceFile, otherGuidanceFile} {
		path := filepath.Join(folder, file)
		doc, ok := t.library.read(ctx, path)
		switch name := t.library.show(path); {
		case !ok:
			continue
		case doc.err != nil:
			t.noticeOnce(fmt.Sprintf("%s was not read: %v", name, doc.err))
			return "", ""
		case doc.remark != "":
			t.noticeOnce(fmt.Sprintf("%s was not read whole, so the model has only part of it: %s", name, doc.remark))
		}
		return t.library.show(path), strings.TrimSpace(doc.text)
	}
	return "", ""
}

// standingGuidance returns the system prompt's guidance: the user's own, then that from the workspace's top down to the current folder.
func (t *turn) standingGuidance(ctx context.Context) (all string) {
	folders := t.library.foldersDownTo(t.runner.Dir())
	if t.library.own != "" {
		folders = slices.Insert(folders, 0, t.library.own)
	}
	for _, folder := range folders {
		switch name, text := t.guidanceIn(ctx, folder); {
		case text != "" && folder == t.library.own:
			all += "\n\nThe user's own " + filepath.Base(name) + ", for every project, says:\n\n" + text
		case text != "":
			all += "\n\nThe project's " + name + " says:\n\n" + text
		default:
			if near := namedLike(folder, guidanceFile); near != "" && near != guidanceFile {
				t.noticeOnce(fmt.Sprintf("%s is not read as guidance: to have it read, name it %s.", t.library.show(filepath.Join(folder, near)), guidanceFile))
			}
		}
	}
	return all
}

// folderGuidance returns the guidance of the folders on the way to a call's file, as far as the conversation does not hold it yet.
func (t *turn) folderGuidance(ctx context.Context, call CallEvent) (notes []string) {
	if !slices.Contains([]string{"Read", "Write", "Edit", "ListDir"}, call.Name) {
		return nil
	}
	path := call.Subject()
	if !filepath.IsAbs(path) {
		path = filepath.Join(t.runner.Dir(), path)
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		path = filepath.Dir(path)
	}
	standing := t.library.foldersDownTo(t.runner.Dir())
	for _, folder := range t.library.foldersDownTo(path) {
		if slices.Contains(standing, folder) {
			continue
		}
		name, text := t.guidanceIn(ctx, folder)
		heading := fmt.Sprintf("<guidance>\nFor the files in its folder, %s says:\n\n", name)
		if note := heading + text + "\n</guidance>"; text != "" && t.conversation.lastNote(heading) != note {
			notes = append(notes, note)
		}
	}
	return notes
}

func guidanceParts(notes []string) (parts []model.Part) {
	for _, note := range notes {
		parts = append(parts, sourced(model.FromMarex, note))
	}
	return parts
}
