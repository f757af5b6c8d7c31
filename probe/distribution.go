package probe

import (
	"os"
	"regexp"
	"strings"
)

// A Distribution is a family of Linux distributions that share a package manager and the names of their packages.
// The zero value is one that is not known.
type Distribution string

// The families.
const (
	Debian Distribution = "debian" // and Ubuntu
	RedHat Distribution = "rhel"   // and Fedora, CentOS, Rocky, Alma and Amazon Linux
	SUSE   Distribution = "suse"
	Arch   Distribution = "arch"
	Alpine Distribution = "alpine"
)

var (
	distributionIDs = map[string]Distribution{
		"debian": Debian, "ubuntu": Debian, "fedora": RedHat, "rhel": RedHat, "centos": RedHat,
		"suse": SUSE, "opensuse": SUSE, "sles": SUSE, "arch": Arch, "alpine": Alpine,
	}
	installers = map[Distribution]string{
		Debian: "apt install", RedHat: "dnf install", SUSE: "zypper install", Arch: "pacman -S", Alpine: "apk add",
	}
	idLine = regexp.MustCompile(`(?m)^ID(?:_LIKE)?=["']?([^"'\n]*)`)
)

// Distribution returns the host's family, from its os-release file.
func (h Host) Distribution() Distribution {
	release, err := os.ReadFile(h.path("/etc/os-release"))
	if err != nil {
		release, _ = os.ReadFile(h.path("/usr/lib/os-release")) // without either, the family is not known
	}
	for _, line := range idLine.FindAllSubmatch(release, -1) {
		for id := range strings.FieldsSeq(string(line[1])) {
			if family, known := distributionIDs[id]; known {
				return family
			}
		}
	}
	return ""
}

// Packages names what to install on each family, with spaces between several packages.
type Packages map[Distribution]string

// Command returns the command that installs the packages on a family, such as "apt install zlib1g-dev". It is empty if
// none are named for it.
func (p Packages) Command(on Distribution) string {
	if p[on] == "" || installers[on] == "" {
		return ""
	}
	return installers[on] + " " + p[on]
}
