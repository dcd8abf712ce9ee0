package tui

import (
	"slices"

	"marex/approvals"
	"marex/risk"
)

// levelItems is how many items of the menu come before the grants.
const levelItems = 3

func (u *ui) permissions() {
	m := u.permissionsMenu()
	m.at = max(0, slices.IndexFunc(m.items, func(it item) bool { return it.label == radio(u.status.level, u.status.level) }))
	u.dialog = m
}

func (u *ui) permissionsMenu() *menu {
	m := &menu{title: "Permissions", keys: "Enter to set a level or revoke a grant · Esc to close"}
	for _, limit := range u.session.Config.Sources.Policy.Describe() {
		m.notes = append(m.notes, "Administrator: "+limit)
	}
	for _, choice := range []struct {
		level risk.PermissionLevel
		about string
	}{
		{risk.Auto, "Edits and builds run; high and dangerous calls ask"},
		{risk.Ask, "Only reading runs; everything else asks"},
		{risk.Review, "Reading tools only; nothing can be changed"},
	} {
		if u.session.Grants.Bounds().Cap(choice.level) != choice.level {
			choice.about = "Not allowed by the administrator"
		}
		m.items = append(m.items, item{
			label:  radio(choice.level, u.status.level),
			detail: choice.about,
			choose: func() { u.setLevel(choice.level) },
		})
	}
	m.items[0].section = "Level"

	grants, err := u.session.Grants.List()
	u.failed(err)
	for i, grant := range grants {
		it := item{label: grant.String(), choose: func() { u.revoke(grant, m.at) }}
		if i == 0 {
			it.section = "Grants"
		}
		m.items = append(m.items, it)
	}
	if len(grants) == 0 {
		m.keys = "There are no grants · Enter to set the level · Esc to close"
	}
	return m
}

func (u *ui) setLevel(level risk.PermissionLevel) {
	u.dialog = nil
	if !u.failed(u.session.SetLevel(level)) {
		u.transcript.say("The level is now " + string(level) + ".")
	}
	u.refreshStatus()
}

// revoke takes a grant away. The selection stays among the grants, so that one Enter too many sets no level.
func (u *ui) revoke(grant approvals.Grant, at int) {
	if !u.failed(u.session.Grants.Revoke(grant)) {
		u.transcript.say("Revoked: " + grant.String())
	}
	u.dialog = nil
	if m := u.permissionsMenu(); len(m.items) > levelItems {
		m.at = min(at, len(m.items)-1)
		u.dialog = m
	}
}
