package engine

import "regexp"

// Version is what is known of the release that a replica runs. Its zero value is none, and a restart then ends a version.
type Version struct {
	// Label is the operator's name for it.
	Label string
	// Workload is the Kubernetes workload that the replica belongs to, and Revision the hash of its pod template.
	Workload, Revision string
}

// IsNamed says whether anything tells the version from the next.
func (v Version) IsNamed() bool { return v.Label != "" || v.Revision != "" }

// Rivals says whether two versions are surely different releases of one thing.
func (v Version) Rivals(other Version) bool {
	return v.Label != other.Label || v.Workload == other.Workload && v.Revision != other.Revision
}

var (
	// A Deployment names its pods WORKLOAD-HASH-XXXXX. The hash has no vowel. Other controllers' have digits, as few words do.
	deploymentPod = regexp.MustCompile(`^(.+)-([bcdfghjklmnpqrstvwxz2456789]{6,10}|[0-9a-f]{8,10})-[a-z0-9]{5}$`)
	// A StatefulSet and a LeaderWorkerSet number theirs, and a DaemonSet adds five characters.
	otherPod = regexp.MustCompile(`^(.+?)(?:(?:-\d+)+|-[a-z0-9]{5})$`)
)

// VersionOfPod reads a pod's name. Revision, if known from its labels, comes first.
func VersionOfPod(pod, revision string) Version {
	v := Version{Revision: revision}
	if parts := deploymentPod.FindStringSubmatch(pod); parts != nil {
		v.Workload = parts[1]
		if revision == "" {
			v.Revision = parts[2]
		}
	} else if parts := otherPod.FindStringSubmatch(pod); parts != nil && revision != "" {
		v.Workload = parts[1]
	}
	return v
}
