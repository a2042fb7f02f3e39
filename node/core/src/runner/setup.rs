//! A project's set-up command, which runs in a new workspace as the first step of a turn.

use bedo_proto::{
    TaskId, mask,
    step::{MAX_OUTPUT, Step, StepKind, StepState, end_of},
};

use super::{Exit, Job, Launch, Progress, Runner};

/// Runs the job's set-up command, if it has one. The error says how it failed.
pub async fn run(runner: &Runner, job: &Job) -> Result<(), String> {
    let Some(command) = &job.launch.setup else { return Ok(()) };
    let shown = mask::text(command).0.into_owned();
    let step = Step {
        title: format!("set-up: {shown}").into(),
        command: Some(shown.into()),
        ..Step::new(StepKind::Command, StepState::Running)
    };
    let tell = async |step: Step| job.tell(Progress::Step("set-up".to_owned(), step.into())).await;
    tell(step.clone()).await;

    let Launch { task, session, cwd, env, output_limit, bounds, .. } = &job.launch;
    let launch = Launch {
        // Its output is stored apart from the turn's own.
        task: TaskId::derive("set-up", &[&task.0]),
        argv: ["sh", "-c", command].map(String::from).into(),
        session: session.clone(),
        cwd: cwd.clone(),
        env: env.clone(),
        output_limit: *output_limit,
        bounds: bounds.clone(),
        ..Launch::default()
    };
    let own_job = Job { launch, running: job.running.clone(), progress: job.progress.clone() };
    let Exit { status, output, .. } =
        runner.run_program(own_job).await.map_err(|error| error.to_string())?;
    let exit_code = status.and_then(Result::ok);
    let state = if exit_code == Some(0) { StepState::Completed } else { StepState::Failed };
    tell(Step { state, exit_code, output: Some(end_of(&output, MAX_OUTPUT).into()), ..step }).await;
    if state == StepState::Failed {
        return Err(format!(
            "the project's set-up command failed, and runs again with the next turn: {}",
            end_of(output.trim(), 300)
        ));
    }
    job.tell(Progress::SetUp).await;
    Ok(())
}
