package projects

import (
	"os"
	"regexp"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

// mavenRepository returns the mirror in this user's Maven settings, or else Maven Central.
func mavenRepository() string {
	settings, _ := os.ReadFile(os.Getenv("HOME") + "/.m2/settings.xml")
	if match := regexp.MustCompile(`(?s)<mirror>.*?<url>\s*(\S+?)\s*</url>`).FindSubmatch(settings); match != nil {
		return string(match[1])
	}
	return "https://repo.maven.apache.org/maven2"
}

// javaProject writes a class that needs a library, and returns what makes the host's Java use the scratch home.
func javaProject(t *testing.T, s *e2e.Scratch) (hostSetUp string) {
	testhost.Need(t, "java", "javac")
	s.Write("src/main/java/App.java", "public class App { org.opentest4j.AssertionFailedError error; }\n")
	// The JVM's quickest compiler is enough for so little work.
	s.Env = append(s.Env, "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
	return `export JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -Duser.home=$HOME -XX:-UsePerfData"; `
}

func TestMaven(t *testing.T) {
	each(t, "", func(t *testing.T, s *e2e.Scratch) {
		testhost.Need(t, "mvn")
		host := javaProject(t, s)
		s.Write(s.Home+"/.m2/settings.xml", `<settings><servers><server><id>corp</id><password>decoy</password></server></servers>
			<mirrors><mirror><id>corp-mirror</id><mirrorOf>*</mirrorOf><url>`+mavenRepository()+`</url></mirror></mirrors></settings>`)
		s.Write(s.Home+"/.m2/settings-security.xml", "<settingsSecurity><!-- decoy --></settingsSecurity>")
		s.Write("pom.xml", `<project><modelVersion>4.0.0</modelVersion><groupId>com.example</groupId>
			<artifactId>app</artifactId><version>1.0</version>
			<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
			<dependencies><dependency><groupId>org.opentest4j</groupId><artifactId>opentest4j</artifactId><version>1.3.0</version></dependency></dependencies></project>`)
		const build = "mvn -B compiler:compile jar:jar install:install"
		s.Sh(host + build + " -q; rm -r target")
		s.Untouched(s.Home + "/.m2")

		s.Jailed("echo 'class More {}' > src/main/java/More.java; "+build+" -o; jar -tf ~/.m2/repository/com/example/app/1.0/app-1.0.jar").Want(0).Out("BUILD SUCCESS", "More.class")
		s.Jailed(`sed -i s/1.3.0/1.2.0/ pom.xml; mvn -B compiler:compile`,
			online(t, mavenRepository())...).Want(0).Out("Downloaded from corp-mirror", "opentest4j-1.2.0.jar")
		s.Jailed("cat ~/.m2/settings.xml; ! grep decoy " + s.Home + "/.m2/settings*").Want(0).Out("corp-mirror").Never("decoy")
	})
}

func TestGradle(t *testing.T) {
	each(t, "gradle/bin/gradle", func(t *testing.T, s *e2e.Scratch) {
		host := javaProject(t, s)
		properties := s.Write(s.Home+"/.gradle/gradle.properties", "repoPassword=decoy\n")
		s.Write("settings.gradle", "")
		s.Write("build.gradle", "plugins { id 'java' }\nrepositories { maven { url = '"+mavenRepository()+"' } }\n"+
			"dependencies { implementation 'org.opentest4j:opentest4j:1.3.0' }\n")
		s.Sh(host + "gradle -q --no-daemon compileJava; rm -r build .gradle")
		s.Untouched(s.Home + "/.gradle/caches")

		s.Jailed("gradle --offline compileJava; test -e build/classes/java/main/App.class; ! cat " + properties).Want(0).Out("BUILD SUCCESSFUL").Never("decoy")
		s.Jailed("sed -i s/1.3.0/1.2.0/ build.gradle; gradle compileJava", online(t, mavenRepository())...).Want(0).Out("BUILD SUCCESSFUL")
	})
}
