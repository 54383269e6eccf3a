"""The 171 classes that a box can have: COCO's 91 ids, then 80 things that a person can do."""

# COCO leaves some ids unused.
COCO_NAMES = tuple(
    """,person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,
,stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,backpack,
umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,
baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,knife,spoon,bowl,
banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,
,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,
refrigerator,,book,clock,vase,scissors,teddy bear,hair drier,toothbrush""".replace("\n", "").split(
        ","
    )
)

_POSTURES = """standing still, sitting, lying down, walking, running, jumping, bending over,
crouching, kneeling, crawling, falling down, getting up, climbing, swimming, dancing, stretching,
turning around, doing a somersault, waving a hand, clapping"""
_WITH_OBJECTS = """carrying something, picking something up, putting something down,
lifting something heavy, pushing something, pulling something, throwing something,
catching something, kicking a ball, bouncing a ball, swinging a bat or club, opening a door,
closing a door, opening a container, pressing a button, pointing at something, eating, drinking,
cooking, cutting with a knife, pouring a liquid, stirring, washing something, sweeping the floor,
brushing teeth, brushing hair, putting on clothes, smoking, reading, writing, painting,
typing on a keyboard, talking on a phone, looking at a phone, taking a photo, watching a screen,
playing an instrument, hammering, digging, using a power tool, aiming a weapon, driving a car,
riding a bicycle, riding a horse, rowing a boat"""
_WITH_PEOPLE = """talking to someone, listening to someone, watching someone, singing to people,
shaking hands, hugging, kissing, holding hands, giving something to someone,
taking something from someone, helping someone up, carrying a child, pushing someone,
punching someone, wrestling"""

# Stored boxes hold places in this list: raise `PersonActions.version` when it changes.
ACTION_PHRASES = tuple(
    phrase.strip()
    for group in (_POSTURES, _WITH_OBJECTS, _WITH_PEOPLE)
    for phrase in group.split(",")
)
BOX_LABELS = COCO_NAMES + ACTION_PHRASES
PERSON = COCO_NAMES.index("person")
