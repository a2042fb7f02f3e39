//! Viewing a terminal for the page: the node plays the output on a model of the screen, and sends the cells.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bedo_api::{
    Code, Error, Result,
    mirror::Mirror,
    screens::{Cells, Ink, Look, Screen, TypeKeys, WatchScreen},
    tunnels::Connect,
};
use bedo_mesh::stream;
use bedo_proto::{
    Nonce,
    channel::{Channel, FromProgram, MAX_BYTES, ToProgram, Viewer},
    wire::MAX_FRAME,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Notify, mpsc},
    time::sleep,
};

use crate::{
    access::Caller,
    node::{
        Runtime, blocking,
        operation::{Items, Upgrade, Wait, register},
    },
};

/// The least time between two screens, so that a flood of output costs about 30 a second.
const PAUSE: Duration = Duration::from_millis(30);

/// Where the keys of each viewer go.
#[derive(Default)]
pub struct Keyboards(Mutex<BTreeMap<Nonce, mpsc::Sender<TypeKeys>>>);

impl Keyboards {
    fn plug_in(&self, viewer: Nonce) -> mpsc::Receiver<TypeKeys> {
        let (keyboard, keys) = mpsc::channel(16);
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, keyboard| !keyboard.is_closed());
        all.insert(viewer, keyboard);
        keys
    }
}

/// The model of one viewer's screen. It is used on blocking threads, since a screen can have a million cells.
#[derive(Clone)]
struct Model {
    mirror: Arc<Mutex<Mirror>>,
    changed: Arc<Notify>,
}

impl Model {
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Mirror) -> T + Send + 'static,
    ) -> Result<T> {
        let mirror = self.mirror.clone();
        blocking(move || Ok(work(&mut mirror.lock().unwrap_or_else(PoisonError::into_inner)))).await
    }

    async fn change(&self, change: impl FnOnce(&mut Mirror) + Send + 'static) -> Result<()> {
        self.with(change).await.map(|()| self.changed.notify_one())
    }

    async fn show(&self, viewer: Nonce, items: &Items<Screen>) -> Result<()> {
        items.send(self.with(move |mirror| screen_of(viewer, mirror.screen())).await?).await
    }

    /// Gives the program's exit status.
    async fn follow(&self, mut from: impl AsyncRead + Unpin) -> Result<Option<i32>> {
        loop {
            match stream::receive(&mut from, MAX_FRAME).await.map_err(|_| broken())? {
                FromProgram::Output { bytes, .. } => {
                    self.change(move |mirror| mirror.process(&bytes)).await?
                }
                // A redraw is for a terminal in its initial modes, so a reset comes first.
                FromProgram::Redraw { bytes, .. } => {
                    self.change(move |mirror| mirror.process(&[b"\x1bc", &bytes[..]].concat()))
                        .await?
                }
                FromProgram::Ended(status) => return Ok(status),
                FromProgram::Taken(_) | FromProgram::InputClosed => {}
            }
        }
    }

    /// A write that fails is left to [`Model::follow`], which also reads the program's last words.
    async fn pass_keys(
        &self,
        mut keys: mpsc::Receiver<TypeKeys>,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        let mut offset = 0;
        while let Some(TypeKeys { text, size, .. }) = keys.recv().await {
            if let Some(size) = size {
                self.change(move |mirror| mirror.resize(size)).await?;
                stream::send(&mut to, &ToProgram::Resize(size)).await.ok();
            }
            for bytes in text.as_bytes().chunks(MAX_BYTES) {
                stream::send(&mut to, &ToProgram::Input { offset, bytes: bytes.to_vec().into() })
                    .await
                    .ok();
                offset += bytes.len() as u64;
            }
        }
        Ok(())
    }
}

fn broken() -> Error {
    Error::new(
        Code::Unreachable,
        "the connection to the terminal has ended",
        "its program goes on; attach to it again",
    )
}

register!(Wait for WatchScreen);
impl Wait for WatchScreen {
    async fn run(
        self,
        runtime: Arc<Runtime>,
        caller: Caller,
        items: Items<Screen>,
    ) -> Result<Option<i32>> {
        let (WatchScreen { task, machine, size }, id) = (self, Nonce(bedo_sys::random()));
        let channel =
            Channel::Terminal(Viewer { id, reached: None, size: Some(size), is_read_only: false });
        let (from, to) = tokio::io::split(
            Connect { task, machine, channel }.run(runtime.clone(), caller).await?,
        );
        let model =
            Model { mirror: Arc::new(Mutex::new(Mirror::new(size))), changed: Arc::default() };
        let keep_showing = async {
            loop {
                model.changed.notified().await;
                if let Err(error) = model.show(id, &items).await {
                    return error;
                }
                sleep(PAUSE).await;
            }
        };
        let status = tokio::select! {
            status = model.follow(from) => status?,
            Err(error) = model.pass_keys(runtime.keyboards.plug_in(id), to) => return Err(error),
            error = keep_showing => return Err(error),
        };
        model.show(id, &items).await.map(|()| status)
    }
}

register!(Wait for TypeKeys);
impl Wait for TypeKeys {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<()> {
        let keyboard = runtime
            .keyboards
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&self.viewer)
            .cloned();
        keyboard.ok_or_else(broken)?.send(self).await.map_err(|_| broken())
    }
}

fn look_of(cell: &vt100::Cell) -> Look {
    let ink = |colour| match colour {
        vt100::Color::Default => None,
        vt100::Color::Idx(number) => Some(Ink::Numbered(number)),
        vt100::Color::Rgb(red, green, blue) => Some(Ink::Mixed([red, green, blue])),
    };
    Look {
        colour: ink(cell.fgcolor()),
        background: ink(cell.bgcolor()),
        bold: cell.bold(),
        dim: cell.dim(),
        italic: cell.italic(),
        underline: cell.underline(),
        inverse: cell.inverse(),
    }
}

fn row_of(screen: &vt100::Screen, row: u16) -> Vec<Cells> {
    let mut cells =
        Vec::from_iter((0..screen.size().1.get()).filter_map(|column| screen.cell(row, column)));
    while cells.pop_if(|cell| !cell.has_contents() && look_of(cell) == Look::default()).is_some() {}
    let mut runs = Vec::<Cells>::new();
    for cell in cells.into_iter().filter(|cell| !cell.is_wide_continuation()) {
        let (text, look) = (if cell.has_contents() { cell.contents() } else { " " }, look_of(cell));
        match runs
            .last_mut()
            .filter(|run| run.look == look && run.text.is_ascii() && text.is_ascii())
        {
            Some(run) => {
                run.text += text;
                run.width += 1;
            }
            None => runs.push(Cells {
                text: text.to_owned(),
                width: 1 + u16::from(cell.is_wide()),
                look,
            }),
        }
    }
    runs
}

fn screen_of(viewer: Nonce, screen: &vt100::Screen) -> Screen {
    Screen {
        viewer,
        rows: (0..screen.size().0.get()).map(|row| row_of(screen, row)).collect(),
        cursor: (!screen.hide_cursor()).then(|| screen.cursor_position()),
        application_cursor: screen.application_cursor(),
        bracketed_paste: screen.bracketed_paste(),
    }
}

#[test]
fn a_row_is_runs_of_cells_that_look_alike() {
    let mut mirror = Mirror::new(Default::default());
    mirror.process("a\x1b[2Cb\x1b[1;31m字ok".as_bytes());
    let red = Look { colour: Some(Ink::Numbered(1)), bold: true, ..Look::default() };
    let run = |text: &str, width, look| Cells { text: text.to_owned(), width, look };
    assert_eq!(
        row_of(mirror.screen(), 0),
        [run("a  b", 4, Look::default()), run("字", 2, red), run("ok", 2, red)]
    );
    assert_eq!(row_of(mirror.screen(), 1), []);
}
