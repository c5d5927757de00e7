import argparse

from mpu_action.cli.run_options import add_run_options, config_from

HELP = "Train a model from a config."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped one, such as tsm_mini_uce")
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="go on from this checkpoint, or from the work folder's last one if it has any",
    )
    parser.add_argument(
        "--load-from",
        metavar="WEIGHTS",
        help="fine-tune from a checkpoint, a model's folder, a URL or timm:NAME",
    )
    parser.add_argument("--seed", type=int, help="default: the config's, or 0")
    add_run_options(parser)


def run(args: argparse.Namespace) -> None:
    from mpu_action.engine.train import train
    from mpu_action.model.from_training import read_weights

    config = config_from(args, {"load_from": args.load_from})
    resume = args.resume == "auto" or args.resume or False
    checkpoint = train(config, resume, args.amp, read_weights)
    if checkpoint is not None:
        print(f"Trained {checkpoint}")
