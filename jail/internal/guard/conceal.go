package guard

import "strings"

// MayConceal reports whether a file's name is one whose fate depends on more than its path: on its
// content, or on what git tracks. For any other path, [Rules.Check] gives the same answer each time.
func (r *Rules) MayConceal(path string) bool {
	return secretName(strings.TrimSuffix(path, TempSuffix)) != "" || isNamed(path, npmrc) || r.MayRedact(path) ||
		isNamed(path, "index") || isDotGit(path) || isNamed(path, "gitdir") || strings.HasSuffix(path, ".lock")
}

// OpenThroughout reports whether every reader may have all that lies, or may come to lie, in a
// zone that is not the project's or the system's. Zones of the project within it do not count.
func (r *Rules) OpenThroughout(zone Zone) bool {
	for _, inner := range r.zones {
		if covered(inner.Path, []string{zone.Path}) && inner.Kind != KindToolchain && inner.Kind != KindHome && inner.Kind != KindProject {
			return false
		}
	}
	return !r.mayHideBeneath(zone.Path) && !r.matchesHide(zone.Path)
}
