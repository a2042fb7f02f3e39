//! Commands that act on this machine, or with `--machine` on another, as a task.

use bedo_proto::task::{Manage, State};
use serde::de::DeserializeOwned;

use super::{
    follow,
    session::{Session, Status},
};
use crate::api::{Code, Error, Period, Result, tasks::ManageMachine};

#[derive(clap::Args)]
pub struct Remote {
    /// Do it on this machine of the fleet
    #[arg(long, global = true, value_name = "NAME")]
    pub machine: Option<String>,
    /// Stop waiting for that machine after this long, with exit status 124; the work goes on
    #[arg(long, global = true, value_name = "DURATION")]
    timeout: Option<Period>,
}

impl Remote {
    /// Gets a result from `here`, or from `action` on the other machine, and gives it to `show`.
    pub fn run<T: DeserializeOwned>(
        self,
        session: &mut Session,
        action: Manage,
        here: impl FnOnce(&mut Session) -> Result<T>,
        show: impl FnOnce(&Session, T) -> Result<Status>,
    ) -> Result<Status> {
        let Some(machine) = self.machine else {
            let result = here(session)?;
            return show(session, result);
        };
        let id = session.change(&ManageMachine { machine, action })?;
        let task = follow::wait_for(session, id, self.timeout)?;
        let code = match task.state {
            State::Completed => {
                return show(session, serde_json::from_str(&task.answer.unwrap_or_default())?);
            }
            State::Denied => Code::Forbidden,
            State::Failed => {
                serde_json::from_value(task.error_code.clone().into()).unwrap_or(Code::Internal)
            }
            state if state.has_ended() => Code::Unreachable,
            _ => {
                let status = follow::status(std::slice::from_ref(&task));
                return session.show(task, follow::headline).map(|_| status);
            }
        };
        Err(Error::new(
            code,
            task.error.unwrap_or_default(),
            format!("see `bedo task show {}`", id.short()),
        ))
    }
}
