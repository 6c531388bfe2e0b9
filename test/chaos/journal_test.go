package chaos

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// whileStopped does something while no manager runs.
func whileStopped(ctx context.Context, do func()) {
	administer("scale deployment belay-manager --replicas 0")
	Eventually(cluster.Managers).Should(BeEmpty())
	do()
	administer("scale deployment belay-manager --replicas 1")
	awaitManagers(ctx)
}

func clearsFullDisk(ctx context.Context) {
	onSmallDisk(ctx)
	s := cluster.Space(scripted.Always(scripted.Say(strings.Repeat("word ", 20_000))))
	var tasks []string
	for i := range 100 {
		tasks = append(tasks, fmt.Sprintf("{name: t%d, description: Fill.}", i))
	}
	fill := func() {
		s.ApplyWorkflow("parallelism: 2\nagents: [{name: a, recovery: {outputTokens: 64000}}]\ntasks: [" +
			strings.Join(tasks, ", ") + "]")
		Eventually(func() string { return s.Workflow("wf").Status.Message }).Should(ContainSubstring("disk is full"))
	}
	deleteWorkflow := func() { Expect(s.Client.Delete(ctx, s.Workflow("wf"))).To(Succeed()) }
	expectRoom := func(name string) {
		s.Apply("{kind: AgentTask, metadata: {name: " + name +
			"}, spec: {description: Fill., agent: {recovery: {outputTokens: 64000}}}}")
		s.AwaitTask(name, v1alpha1.Completed)
	}

	fill()
	deleteWorkflow()
	expectRoom("first")

	By("deleting while no manager watches")
	fill()
	administer("scale deployment belay-manager --replicas 0")
	// It would wait for room to record the replies that it holds.
	administer("delete pods --selector app.kubernetes.io/component=manager --grace-period 1 --ignore-not-found")
	whileStopped(ctx, deleteWorkflow)
	expectRoom("second")
	expectRoom("third")
}

func stopsOrphans(ctx context.Context) {
	s := cluster.Space(scripted.Turns(
		scripted.Use("Bash", scripted.Args{"command": "sleep 600", "run_in_background": true}),
		scripted.Use("Bash", scripted.Args{"command": "sleep 600"})))
	s.ApplyWorkflow(`
agents: [{name: a, tools: [Bash]}]
tasks: [{name: work, description: Work.}, {name: rollback, description: Roll back., blockedBy: [work]}]`)
	Eventually(s.Jobs).Should(HaveExactElements(HaveField("Status.Phase", v1alpha1.Running)))
	Eventually(s.Model.Count).Should(Equal(2))
	whileStopped(ctx, func() {
		run("kubectl", "--namespace", s.Name, "delete", "agentworkflow/wf",
			"--cascade=orphan")
	})

	Eventually(s.Pods).Should(BeEmpty())
	Eventually(s.Phases).Should(HaveEach(v1alpha1.Cancelled))
	Eventually(s.Jobs).Should(HaveExactElements(HaveField("Status.Phase", v1alpha1.Cancelled)))
	Expect(s.Model.Count()).To(Equal(2))
	Expect(administer("logs deployment/belay-manager")).To(ContainSubstring("its journal is kept for a week"))
}

// refusesForeignJournal stands in for a second cluster by giving the journal another owner.
func refusesForeignJournal(ctx context.Context, url string) {
	s := cluster.Space(nil)
	s.ApplyWorkflow("tasks: [{name: gate, description: Approve., human: true}]")
	s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
	db, err := sql.Open("pgx", url)
	Expect(err).NotTo(HaveOccurred())
	defer db.Close()
	Expect(db.ExecContext(ctx, `INSERT INTO scopes VALUES ('theirs', 'default', 'AgentWorkflow', 'wf', 1);
		UPDATE installation SET id = 'blue/belay-system'`)).Error().NotTo(HaveOccurred())

	Eventually(func() string { return administer("describe pods") }).WithTimeout(harness.Patience).Should(
		ContainSubstring("belongs to another installation of Belay: to blue/belay-system"))
	administer("set env deployment/belay-manager BELAY_PAUSED=true")
	paused := awaitManagers(ctx)[0].Name
	refusal, _ := try("kubectl", "--namespace", system, "exec", paused, "--", "/manager", "restore", "--replace")
	Expect(refusal).To(ContainSubstring("belongs to another installation"))
	Expect(administer("exec " + paused + " -- /manager adopt")).To(ContainSubstring("now belongs to this installation"))
	administer("set env deployment/belay-manager BELAY_PAUSED-")
	awaitManagers(ctx)

	s.Patch(s.Task("wf-gate"), "spec: {answer: {outcome: approved}}")
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Eventually(func() (kept int, err error) {
		const query = `SELECT count(*) FROM scopes JOIN absences USING (scope) WHERE scope = 'theirs' AND since > 0`
		err = db.QueryRowContext(ctx, query).Scan(&kept)
		return kept, err
	}).Should(Equal(1))
}
