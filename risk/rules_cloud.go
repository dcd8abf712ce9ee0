package risk

const (
	infrastructureTools = "terraform tofu terragrunt pulumi cdk cdktf sam serverless sls sst copilot amplify"
	remoteTools         = "aws gcloud gsutil bq az azd azcopy oci ibmcloud aliyun doctl hcloud linode-cli vultr-cli scw civo openstack exo s3cmd s5cmd mc rclone b2 " +
		"heroku fly flyctl vercel netlify ntl wrangler firebase supabase railway render cf eb dokku kamal cap eas expo modal " +
		"gh glab hub tea pscale neonctl neon turso atlas influx databricks snow stripe twilio sentry-cli datadog-ci auth0 doppler op " +
		"vault consul etcdctl rabbitmqctl rabbitmqadmin rpk nats kafka-topics kafka-topics.sh kafka-consumer-groups kafka-consumer-groups.sh " +
		"kafka-configs.sh kafka-acls.sh huggingface-cli hf skopeo crane ceph rbd circleci"
	deletesRemote = "deletes remote resources or data"
	changesRemote = "changes remote resources"
)

var cloudRules = []rule{
	{
		programs: infrastructureTools, when: "plan|preview|validate|fmt|init|show|output|synth|diff|build|package|graph|console|providers|test, state list|show|pull, -dry-run",
		level: Medium, why: "leaves the infrastructure as it is",
		yes: []string{"terraform plan -destroy", "pulumi preview", "terraform state list"}, no: []string{"terraform apply"},
	},
	{
		programs: infrastructureTools, when: "@destroys|-destroy, ~apply -auto-approve",
		level: Dangerous, why: "destroys infrastructure, or changes it unreviewed", instead: noCredentials, lasting: true,
		yes: []string{"terraform -chdir=x destroy", "terraform apply -auto-approve", "terraform state rm x", "npx cdk destroy", "serverless remove"},
		no:  []string{"terraform apply plan.out"},
	},
	{
		programs: infrastructureTools, when: "@changes|~refresh",
		level: High, why: changesRemote, instead: noCredentials, lasting: true,
		yes: []string{"terraform apply", "terraform force-unlock 1", "pulumi up"}, no: []string{"terraform workspace list"},
	},
	{
		programs: "ansible ansible-playbook salt kafka-delete-records.sh", when: "!--check !--syntax-check !--list-hosts !--list-tasks !~ping",
		level: High, why: changesRemote, instead: noCredentials, lasting: true,
		yes: []string{"ansible-playbook site.yml"}, no: []string{"ansible-playbook --check site.yml"},
	},
	{
		programs: remoteTools,
		when: "--dry-run|--dryrun, configure|config|auth|completion|init|dev|build|test set|unset|list|get|$, repo clone|sync, pr checkout, start|emulators:* $, " +
			"run $|list|view|watch|download, release list|view|download, label list, s3 cp|sync s3://* !s3://* !--delete",
		level: Medium, why: usesNetwork,
		yes: []string{"aws s3 rm s3://b --recursive --dryrun", "gh repo clone a/b", "aws s3 cp s3://b/x .", "aws configure set region x"},
		no:  []string{"aws s3 cp x s3://b/"},
	},
	{
		programs: "rclone", when: "sync|cleanup|dedupe",
		level: Dangerous, why: deletesRemote, instead: noCredentials, lasting: true,
		yes: []string{"rclone sync a remote:b"}, no: []string{"rclone copy a remote:b"},
	},
	{
		programs: remoteTools, when: "@destroys, --delete|--remove|--reset-offsets|-X=delete|--method=delete, rsync -d",
		level: Dangerous, why: deletesRemote, instead: noCredentials, lasting: true,
		yes: []string{
			"aws --profile p ec2 terminate-instances", "aws logs delete-log-group", "gcloud run services delete x", "az group delete -n x", "heroku apps:destroy",
			"gh repo delete a/b", "aws s3 sync . s3://b --delete", "gh api -X DELETE repos/a/b", "kafka-topics.sh --delete --topic t",
		},
		no: []string{"aws s3 ls", "gh issue list --search delete", "aws ec2 describe-instances", `gh pr create --title delete`},
	},
	{
		programs: remoteTools, when: "@changes|--prod|--alter|-X=post|-X=put|-X=patch|--method=p*",
		level: High, why: changesRemote, instead: noCredentials, lasting: true,
		yes: []string{"gh pr merge 1", "aws ec2 stop-instances", "vercel --prod", "heroku maintenance:on", "fly deploy"},
		no:  []string{"gh pr view 1", "gcloud run services list", "az vm show"},
	},
	{
		programs: remoteTools + " " + orchestrators,
		level:    Medium, why: usesNetwork,
		yes: []string{"aws sts get-caller-identity", "gh pr list", "kubectl get pods"}, no: []string{"gh --version"},
	},
}
