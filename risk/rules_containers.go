package risk

const (
	engines       = "docker podman nerdctl docker-compose podman-compose crictl ctr"
	orchestrators = "kubectl k oc helm helmfile kustomize argocd flux istioctl linkerd nomad kind k3d minikube kubeadm kops eksctl talosctl skaffold tilt"
)

var containerRules = []rule{
	{
		programs: engines,
		when: "volume|volumes rm|remove|prune, system prune|reset, !run !exec ~down -v|--volumes|--rmi, " +
			"rm|rmi @bulk|-a|--all, container|image rm @bulk|-a|--all, * prune -a|--all",
		level: Dangerous, why: "deletes container volumes, or containers and images in bulk", instead: noEngine, lasting: true,
		yes: []string{"docker volume rm data", "docker system prune -af", "docker compose -f x.yml down -v", "docker rm -f $(docker ps -aq)"},
		no:  []string{"docker compose down", "docker rm web", "docker volume ls"},
	},
	{
		programs: engines,
		when: "rm|rmi|rmp|kill|push|login, !run !exec * rm|remove|prune|kill|push|leave, stop|pause|restart @bulk, stack|service deploy|update|scale|rollback, " +
			"compose * rm|kill",
		level: High, why: "removes or publishes containers, images or services", instead: noEngine, lasting: true,
		yes: []string{"docker rm -f web", "docker image prune", "docker push x", "docker swarm leave"}, no: []string{"docker run --rm x", "docker stop web"},
	},
	{
		programs: engines, when: "--privileged|--pid=host|--cap-add|--userns=host|~/:/*|~*docker.sock*|--volume=/:*|--volume=*docker.sock*",
		level: High, why: "gives a container control of the host", instead: noEngine, lasting: true,
		yes: []string{"docker run --privileged x", "docker run -v /:/host x"}, no: []string{"docker run --privileged=false x", "docker run -v ./a:/a x"},
	},
	{
		programs: engines, when: "$|ps|images|logs|inspect|info|version|top|stats|history|port|diff, !run !exec * ls|list|ps|logs|inspect|df|config",
		level: Low, why: onlyReads, instead: noEngine,
		yes: []string{"docker ps -a", "docker volume ls", "docker compose logs"}, no: []string{"docker run ls", "docker exec web ls", "docker pull x"},
	},
	{
		programs: engines,
		level:    Medium, why: "uses the container engine", instead: noEngine,
		yes: []string{"docker build .", "docker compose up -d"}, no: []string{"docker --version"},
	},
	{
		programs: orchestrators, when: "--dry-run, config, auth can-i, rollout status|history, repo|dependency|dep|plugin, build|package",
		level: Medium, why: "leaves the cluster as it is",
		yes: []string{"kubectl delete ns x --dry-run=client", "helm repo add a b"}, no: []string{"kubectl delete ns x --dry-run=none"},
	},
	{
		programs: orchestrators, when: "@destroys",
		level: Dangerous, why: "deletes from a cluster", instead: noCredentials, lasting: true,
		yes: []string{"kubectl -n prod delete pods --all", "helm uninstall x", "kind delete cluster", "kubeadm reset"},
		no:  []string{"kubectl get pods", "kubectl logs delete-job", "kubectl delete --help"},
	},
	{
		programs: orchestrators, when: "@changes",
		level: High, why: "changes a cluster", instead: noCredentials, lasting: true,
		yes: []string{"kubectl apply -f x.yaml", "kubectl rollout undo deploy/x", "k drain n1", "helm upgrade x y"}, no: []string{"kubectl describe pod x", "helm template x"},
	},
}
