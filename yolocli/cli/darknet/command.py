from importlib import import_module

import click

from yolocli.cli.process import settle_memory


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("words", metavar="COMMAND...", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def darknet(context: click.Context, words: tuple[str, ...]) -> None:
    """Run one of Darknet's own command lines, in place of ./darknet.

    \b
    Commands:
        detect CFG WEIGHTS [IMAGE]
        detector test DATA CFG WEIGHTS [IMAGE]
        detector demo DATA CFG WEIGHTS [VIDEO]
        detector map DATA CFG WEIGHTS
        detector valid DATA CFG WEIGHTS
        detector recall DATA CFG WEIGHTS
        detector calc_anchors DATA -num_of_clusters N -width N -height N
        detector train DATA CFG [WEIGHTS]
        yolo test CFG WEIGHTS [IMAGE]
        classify CFG WEIGHTS [IMAGE]
        classifier predict DATA CFG WEIGHTS [IMAGE] [-t TOP]
        classifier valid DATA CFG WEIGHTS
        partial CFG WEIGHTS OUT N

    \b
    Flags:
        -thresh -hier -letter_box -ext_output -out -save_labels -dont_show -i -nogpu -log
        demo: -c -out_filename -json_file_output -prefix -time_limit_sec
              -json_port -mjpeg_port -host
        map and train: -iou_thresh -points -map -mAP_epochs -clear --save-weights

    \b
    Example:
        yolocli darknet detector test obj.data pets.cfg pets.weights -ext_output < list.txt
    """
    if "-h" in words:
        click.echo(context.get_help())
        return
    from yolocli.cli.darknet.arguments import parse
    from yolocli.cli.darknet.log import logging

    command, call = parse(words)
    module, function = command.handler.split(".")
    if module == "training":
        settle_memory(training=True)
    with logging(call):
        getattr(import_module(f"{__package__}.{module}"), function)(call)
