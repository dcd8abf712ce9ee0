package toolchain

import (
	"encoding/xml"
	"io"
	"strings"
)

// java points every JVM at the private home. Java takes user.home from /etc/passwd, and ignores HOME.
func (s *survey) java() {
	if s.env["JAVA_HOME"] == "" && !s.onPath("java") {
		return
	}
	home := s.Private
	if strings.ContainsAny(home, " \t'") {
		home = `"` + home + `"`
	}
	// A JVM would otherwise keep its counters in a folder of /tmp that the host's JVMs have made.
	s.addOptions("JAVA_TOOL_OPTIONS", "-Duser.home="+home+" -XX:+PerfDisableSharedMem")
	// A daemon would be killed when its call ends.
	s.addOptions("GRADLE_OPTS", "-Dorg.gradle.daemon=false")
}

func (s *survey) addOptions(variable, options string) {
	s.env[variable] = strings.TrimSpace(s.env[variable] + " " + options)
}

// mavenSettings is what is carried over from settings.xml. Its servers, proxies and properties hold passwords.
type mavenSettings struct {
	XMLName         xml.Name          `xml:"settings"`
	LocalRepository string            `xml:"localRepository,omitempty"`
	Mirrors         []mavenRepository `xml:"mirrors>mirror"`
	PluginGroups    []string          `xml:"pluginGroups>pluginGroup"`
	ActiveProfiles  []string          `xml:"activeProfiles>activeProfile"`
	Profiles        []struct {
		ID                 string            `xml:"id"`
		Active             bool              `xml:"activation>activeByDefault"`
		Repositories       []mavenRepository `xml:"repositories>repository"`
		PluginRepositories []mavenRepository `xml:"pluginRepositories>pluginRepository"`
	} `xml:"profiles>profile"`
}

type mavenRepository struct {
	ID       string   `xml:"id"`
	URL      plainURL `xml:"url"`
	MirrorOf string   `xml:"mirrorOf,omitempty"`
}

// A plainURL is written without its login.
type plainURL string

func (u plainURL) MarshalText() ([]byte, error) {
	return []byte(withoutLogins(strings.TrimSpace(string(u)))), nil
}

func (s *survey) maven() {
	text := s.read(s.Home + "/.m2/settings.xml")
	if text == "" {
		return
	}
	decoder := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(text, "")))
	// Whatever encoding the file declares, the names and URLs that are kept are ASCII.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var settings mavenSettings
	if decoder.Decode(&settings) != nil {
		return // Maven cannot read it on the host either
	}
	s.host["MAVEN_REPOSITORY"] = strings.NewReplacer("${user.home}", s.Home, "${env.HOME}", s.Home).Replace(strings.TrimSpace(settings.LocalRepository))
	settings.LocalRepository = ""
	kept, err := xml.MarshalIndent(settings, "", "  ")
	s.fail(err)
	s.link(".m2/settings.xml", s.generate("maven-settings.xml", string(kept)))
}
