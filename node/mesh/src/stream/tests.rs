//! Two ends of a link in memory. Frames pass only in `Link::settle`, so no test depends on timing.

use std::{pin::pin, task::Waker};

use bedo_proto::{cbor::Nested, stream::INITIAL_CREDIT, wire::Frame};
use futures::FutureExt;

use super::*;

struct Link {
    near: Streams,
    far: Streams,
}

fn ready<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("it has nothing to wait for")
}

/// Writes until the stream takes no more, and says how much it took.
fn fill(stream: &mut Stream) -> usize {
    std::iter::from_fn(|| stream.write(&[7; 5000]).now_or_never()).map(Result::unwrap).sum()
}

/// What can be read without waiting, and how the stream ended if it has.
fn drain(stream: &mut Stream) -> (Vec<u8>, Option<Result<(), StreamError>>) {
    let mut bytes = Vec::new();
    let end = stream.read_to_end(&mut bytes).now_or_never();
    (bytes, end.map(|end| end.map(drop).map_err(|error| error.downcast().unwrap())))
}

impl Link {
    fn new() -> Self {
        Self { near: Streams::new(true), far: Streams::new(false) }
    }

    /// Passes frames until neither end has one. Gives the streams that were asked for.
    fn settle(&self) -> Vec<Incoming> {
        let pass = |from: &Streams, to: &Streams| {
            from.next_frame().now_or_never().map(|frame| to.receive(frame).unwrap())
        };
        std::iter::from_fn(|| pass(&self.near, &self.far).or_else(|| pass(&self.far, &self.near)))
            .flatten()
            .collect()
    }

    fn ask<T>(&self, answer: impl FnOnce(Incoming) -> T) -> (Result<Stream, StreamError>, T) {
        let mut opening = pin!(self.near.open(&Purpose::Call));
        assert!(opening.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let answered = answer(self.settle().remove(0));
        self.settle();
        (ready(opening), answered)
    }

    fn open(&self) -> (Stream, Stream) {
        let (near, far) = self.ask(Incoming::accept);
        (near.unwrap(), far)
    }
}

#[test]
fn each_direction_carries_its_bytes_in_order_and_ends_by_itself() {
    let link = Link::new();
    let (mut near, mut far) = link.open();
    let all: Vec<u8> = (0..5_000_000_u32).map(|at| (at % 251) as u8).collect();
    let (mut rest, mut arrived) = (&all[..], Vec::new());
    while !rest.is_empty() {
        rest = &rest[ready(near.write(rest)).unwrap()..];
        link.settle();
        arrived.extend(drain(&mut far).0);
        link.settle();
    }
    assert!(arrived == all);

    ready(near.shutdown()).unwrap();
    ready(far.write_all(b"thanks")).unwrap();
    link.settle();
    assert_eq!(drain(&mut far), (Vec::new(), Some(Ok(()))));
    assert_eq!(drain(&mut near), (b"thanks".to_vec(), None));
    assert!(ready(near.write(b"more")).is_err());
}

#[test]
fn a_reader_that_stalls_stops_its_writer_and_no_other_stream() {
    let link = Link::new();
    let ((mut stalled, mut reader), (mut other, mut other_reader)) = (link.open(), link.open());
    let mut written = 0;
    for _ in 0..20 {
        written += fill(&mut stalled);
        link.settle();
    }
    assert_eq!(written as u64, INITIAL_CREDIT);

    ready(other.write_all(b"key")).unwrap();
    link.settle();
    assert_eq!(drain(&mut other_reader).0, b"key");

    assert_eq!(drain(&mut reader).0.len(), written);
    link.settle();
    assert!(fill(&mut stalled) > 0);
}

#[test]
fn a_keystroke_waits_for_one_piece_of_a_busy_stream() {
    let link = Link::new();
    let ((mut busy, _reader), (mut keys, _shell)) = (link.open(), link.open());
    fill(&mut busy);
    ready(keys.write_all(b"q")).unwrap();
    for stream in [&busy, &keys, &busy] {
        let frame = ready(link.near.next_frame());
        assert!(matches!(frame, StreamFrame::Data(id, _) if id == stream.id));
    }
}

#[test]
fn a_stream_that_is_cut_short_never_looks_finished() {
    type Cut = fn(&Link, Stream);
    let cuts: [(Cut, &[u8], _); 3] = [
        (|_, writer| drop(writer), b"half", StreamError::Dropped),
        (|link, _| link.far.close(), b"half", StreamError::NoLink),
        (|link, _| link.far.revoke(), b"", StreamError::NoLink),
    ];
    for (cut, kept, why) in cuts {
        let link = Link::new();
        let (mut near, mut far) = link.open();
        ready(near.write_all(b"half")).unwrap();
        link.settle();
        cut(&link, near);
        link.settle();
        assert_eq!(drain(&mut far), (kept.to_vec(), Some(Err(why))));
        assert!(ready(far.write(b"more")).is_err());
    }
}

#[test]
fn the_opener_hears_why_it_is_refused() {
    let link = Link::new();
    let (opened, ()) = link.ask(|incoming| incoming.refuse("not yours"));
    assert_eq!(opened.err(), Some(StreamError::Refused("not yours".to_owned())));

    link.far
        .receive(StreamFrame::Open(StreamId(8), Nested::from_bytes(cbor::encode("fax"))))
        .unwrap();
    let answer = ready(link.far.next_frame());
    assert!(matches!(answer, StreamFrame::Reset(StreamId(8), Reset::UnknownPurpose)));
}

#[test]
fn a_stream_counts_towards_the_limit_until_both_ends_have_dropped_it() {
    let link = Link::new();
    let (mut near, mut far): (Vec<_>, Vec<_>) = (0..MAX_STREAMS).map(|_| link.open()).unzip();
    assert_eq!(ready(link.near.open(&Purpose::Call)).err(), Some(StreamError::TooMany));

    near.pop();
    let mut opening = pin!(link.near.open(&Purpose::Call));
    assert!(opening.as_mut().now_or_never().is_none() && link.settle().is_empty());
    assert_eq!(ready(opening).err(), Some(StreamError::TooMany));

    far.pop();
    link.open();
}

#[test]
fn a_frame_that_breaks_the_protocol_is_an_error() {
    let link = Link::new();
    let (near, _far) = link.open();
    let broken = [
        StreamFrame::Data(near.id, vec![0; INITIAL_CREDIT as usize + 1]),
        StreamFrame::Open(near.id, Nested::new(&Purpose::Call)),
        StreamFrame::Open(StreamId(1), Nested::new(&Purpose::Call)),
        StreamFrame::Arrived(1),
    ];
    for frame in broken {
        assert!(link.far.receive(frame).is_err());
    }
}

#[test]
fn a_piece_is_known_before_it_is_decoded() {
    let data = |size| StreamFrame::Data(StreamId(u64::MAX), vec![7; size]);
    let frames = [data(window::MAX_PIECE), data(2 * window::MAX_PIECE), StreamFrame::Arrived(1)];
    assert_eq!(
        frames.map(|frame| is_piece(&cbor::encode(&Frame::Stream(frame)))),
        [true, false, false]
    );
}
